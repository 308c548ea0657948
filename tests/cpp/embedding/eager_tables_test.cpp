#include <thread>

#include "support/faulty_files.h"
#include "support/helpers.h"
#include "support/table_calls.h"

namespace embertide {
namespace {

constexpr size_t dim = 3;
constexpr float rate = 0.5F;
constexpr float momentum = 0.25F;

// A table as plainly as it can be written.
class TrivialTable {
 public:
  explicit TrivialTable(const Table& like) : like_(like) {}

  std::vector<float>& row(Key key) {
    const auto [found, made] = rows.try_emplace(key, 2 * dim);
    if (made) like_.initialise(key, found->second.data());
    return found->second;
  }

  std::vector<float> lookup(const std::vector<Key>& keys, Access access) {
    std::vector<float> out;
    for (const Key key : keys) {
      const bool known = access == Access::train || rows.contains(key);
      for (size_t c = 0; c < dim; ++c) out.push_back(known ? row(key)[c] : 0);
    }
    return out;
  }

  void add_gradients(const std::vector<Key>& keys, const std::vector<float>& values) {
    for (size_t i = 0; i < values.size(); ++i) {
      pending.try_emplace(keys[i / dim], dim).first->second[i % dim] += values[i];
    }
  }

  void step() {
    for (const auto& [key, gradient] : std::exchange(pending, {})) {
      std::vector<float>& values = row(key);
      for (size_t c = 0; c < dim; ++c) {
        values[dim + c] = momentum * values[dim + c] + gradient[c];
        values[c] -= rate * values[dim + c];
      }
    }
  }

  Contents weights() const {
    Contents result = rows;
    for (auto& [key, values] : result) values.resize(dim);
    return result;
  }

  Contents rows;
  Contents pending;

 private:
  const Table& like_;
};

class RandomCalls : public AtEachLevel {
 protected:
  void call(Random& random) {
    if (random.below(2) == 0) {
      keys.resize(random.below(8) == 0 ? 9000 : random.below(60));
      for (Key& key : keys) key = random.below(1 + random.below(5000)) - 3;
    }
    const std::vector<float> values = random.floats(keys.size() * dim);
    Table& table = tables->store().table("t");
    const size_t kind = random.below(20);
    if (kind < 6) {
      const Access access = kind < 4 ? Access::train : Access::read;
      ASSERT_EQ(lookup(*tables, {&table, keys}, access), model.lookup(keys, access));
    } else if (kind < 13) {
      add_gradients(*tables, {&table, keys}, values);
      model.add_gradients(keys, values);
    } else if (kind < 17) {
      tables->step();
      model.step();
    } else if (kind == 17) {
      tables->assign(table, keys, packed_matrix(values.data(), keys.size(), dim));
      for (size_t i = 0; i < values.size(); ++i) model.row(keys[i / dim])[i % dim] = values[i];
    } else if (kind == 18) {
      tables->remove(table, keys);
      for (const Key key : keys) model.rows.erase(key), model.pending.erase(key);
    } else {
      save(tables->store(), local_file_system(), temp / "saved");
      tables =
          std::make_unique<EagerTables>(load(temp / "saved", {.threads = 1 + random.below(3)}));
      model.pending.clear();
    }
  }

  TempFolder temp;
  std::shared_ptr<Store> first = std::make_shared<Store>(StoreOptions{.seed = 9, .threads = 3});
  TrivialTable model{first->add_table(table_settings("t", dim, sgd(rate, momentum)))};
  std::unique_ptr<EagerTables> tables = std::make_unique<EagerTables>(first);
  std::vector<Key> keys;
};
RUN_AT_EACH_LEVEL(RandomCalls);

TEST_P(RandomCalls, MatchATrivialTableBitForBit) {
  Random random(11);
  for (int i = 0; i < 600; ++i) {
    ASSERT_NO_FATAL_FAILURE(call(random)) << i;
    ASSERT_EQ(tables->store().table("t").size(), model.rows.size()) << i;
  }
  EXPECT_TRUE(contents(*tables, tables->store().table("t")) == model.weights());
}

TEST(EagerTables, ThreadsLoseNoGradient) {
  EagerTables tables(std::make_shared<Store>(StoreOptions{.threads = 2}));
  Table& table = tables.store().add_table(table_settings("t", 1, sgd(1)));
  const std::vector<Key> shared = {0};
  const std::vector<float> zero = {0};
  tables.assign(table, shared, packed_matrix(zero.data(), 1, 1));
  {
    std::vector<std::jthread> callers;
    for (Key caller = 1; caller <= 4; ++caller) {
      callers.emplace_back([&, caller] {
        for (Key i = 0; i < 200; ++i) {
          lookup(tables, {&table, std::vector<Key>{caller * 1000 + i}}, Access::train);
          add_gradients(tables, {&table, shared}, {1});
          tables.step();
        }
      });
    }
  }
  EXPECT_EQ(table.size(), 801U);
  EXPECT_EQ(lookup(tables, {&table, shared}, Access::read)[0], -800);
}

}  // namespace
}  // namespace embertide
