#include "embertide/serve/changed_rows.h"

#include <gtest/gtest.h>

#include <cstring>
#include <map>
#include <mutex>
#include <numeric>
#include <random>
#include <thread>

#include "embertide/serve/slot_table.h"

namespace embertide {
namespace {

using Rows = std::map<uint64_t, uint64_t>;  // by hash; a value of 0 removes its row
using State = std::shared_ptr<const ChangedRows>;

class RowsCursor final : public RowCursor {
 public:
  explicit RowsCursor(const Rows& rows) : next_(rows.begin()), end_(rows.end()) {}
  bool next() override {
    if (next_ == end_) return false;
    hash = next_->first;
    row = next_->second != 0 ? reinterpret_cast<const std::byte*>(&next_->second)
                             : SlotTable::zeros();
    ++next_;
    return true;
  }

 private:
  Rows::const_iterator next_, end_;
};

State after(const State& state, const Rows& delta) {
  RowsCursor rows(delta);
  return state->after(rows, delta.size());
}

uint64_t value_at(const std::byte* row) {
  uint64_t value = 0;
  std::memcpy(&value, row, sizeof value);
  return value;
}

Rows looked_up(const State& state, size_t key_count) {
  std::vector<Key> keys(key_count);
  std::iota(keys.begin(), keys.end(), Key{0});
  std::vector<const std::byte*> rows(keys.size());
  state->overlay(keys, rows.data());
  Rows found;
  for (const Key key : keys) {
    if (rows[key] != nullptr) found[mix64(key)] = value_at(rows[key]);
  }
  return found;
}

TEST(ChangedRows, EveryStateActsAsItsOwnMap) {
  constexpr size_t keys = 3000;
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): the cases must repeat
  std::vector<std::pair<State, Rows>> held = {{std::make_shared<ChangedRows>(8), {}}};
  for (size_t round = 0; round < 130; ++round) {
    auto [state, rows] = held[round % 40 == 39 ? random() % held.size() : held.size() - 1];
    Rows delta;
    for (size_t left = random() % 130; left > 0; --left)
      delta[mix64(random() % keys)] = random() % 5 * random();
    for (const auto& [hash, value] : delta) rows[hash] = value;
    held.emplace_back(after(state, delta), rows);
    if (held.size() > 4) held.erase(held.begin() + static_cast<std::ptrdiff_t>(random() % 4));
    for (const auto& [each, wanted] : held) ASSERT_EQ(looked_up(each, keys), wanted) << round;
    Rows listed;
    for (const auto each = held.back().first->cursor(); each->next();) {
      ASSERT_TRUE(listed.empty() || listed.rbegin()->first < each->hash);
      ASSERT_EQ(each->row == SlotTable::zeros(), value_at(each->row) == 0);
      listed[each->hash] = value_at(each->row);
    }
    ASSERT_EQ(listed, rows);
  }
}

Rows all_at(uint64_t value, size_t keys) {
  Rows rows;
  for (Key key = 0; key < keys; ++key) rows[mix64(key)] = value;
  return rows;
}

TEST(ChangedRows, ReplacedRowsTakeNoMemory) {
  State state = std::make_shared<ChangedRows>(8);
  for (uint64_t value = 1; value < 100; ++value) state = after(state, all_at(value, 1000));
  EXPECT_EQ(state->capacity(), 2000);
}

TEST(ChangedRows, ReadersSeeOneStateWhileDeltasCome) {
  constexpr size_t last = 150;
  std::mutex mutex;
  State newest = after(std::make_shared<ChangedRows>(8), all_at(1, 10));
  const auto current = [&] {
    const std::scoped_lock lock(mutex);
    return newest;
  };
  const auto read = [&] {
    for (uint64_t value = 0; value < last;) {
      const Rows found = looked_up(current(), 10 * last);
      value = found.begin()->second;
      EXPECT_EQ(found, all_at(value, 10 * value));
    }
  };
  const std::jthread first(read), second(read);
  for (uint64_t value = 2; value <= last; ++value) {
    State next = after(current(), all_at(value, 10 * value));
    const std::scoped_lock lock(mutex);
    newest.swap(next);
  }
}

}  // namespace
}  // namespace embertide
