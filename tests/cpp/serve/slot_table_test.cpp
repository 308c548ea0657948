#include "embertide/serve/slot_table.h"

#include <cstring>
#include <map>

#include "embertide/serve/row_sorter.h"
#include "support/faulty_files.h"
#include "support/helpers.h"

namespace embertide {
namespace {

// Hashes at both ends, spread evenly, or crowded on one home.
std::map<uint64_t, uint32_t> some_rows(Random& random, size_t count, size_t crowded) {
  std::map<uint64_t, uint32_t> rows;
  const uint64_t crowd = random.below(3) * (UINT64_MAX / 2);
  for (size_t i = 0; i < count; ++i) rows[random.below(SIZE_MAX)] = 0;
  for (size_t i = 0; i < crowded; ++i) rows[crowd - crowded + random.below(2 * crowded)] = 0;
  for (uint32_t number = 1; auto& [hash, value] : rows) value = number++;
  return rows;
}

TEST(SlotTable, SortedThroughAFileItActsAsAMap) {
  Random random(1);
  const TempFolder temp;
  for (size_t round = 0; round < 60; ++round) {
    const auto rows = some_rows(random, round % 4 == 0 ? 0 : random.below(900), round % 3 * round);
    const size_t bytes = round % 2 == 0 ? 4 : 300;
    RowSorter sorter({1, bytes}, local_file_system().create(temp / cat(round), Caching::normal),
                     2000);
    std::vector<Key> keys = {unmix64(0), unmix64(UINT64_MAX)};
    for (const auto& [hash, value] : rows)
      keys.insert(keys.end(), {unmix64(hash), unmix64(hash + 1)});
    std::ranges::sort(keys);
    keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
    for (const Key key : keys) {
      *sorter.add(0, key) = {};
      if (!rows.contains(mix64(key))) continue;
      std::memcpy(std::fill_n(sorter.add(1, mix64(key)), bytes, std::byte{}) - 4,
                  &rows.at(mix64(key)), 4);
    }
    sorter.finish();
    std::array<Appender, 3> arrays;
    SlotWriter writer(arrays, bytes, sorter.size(1));
    for (const auto each = sorter.cursor(1); each->next();) writer.add(each->hash, each->row);
    const SlotLayout layout = writer.finish();
    const auto table = std::make_unique<SlotTable>(
        layout,
        std::array{arrays[0].held().data(), arrays[1].held().data(), arrays[2].held().data()},
        nullptr, "it");
    const auto value_of = [bytes](const std::byte* row) {
      uint32_t value = 0;
      std::memcpy(&value, row + bytes - 4, 4);
      return value;
    };

    std::vector<const std::byte*> found(keys.size());
    ASSERT_EQ(table->find(keys, found.data()), rows.size());
    for (size_t i = 0; i < keys.size(); ++i) {
      const bool known = rows.contains(mix64(keys[i]));
      ASSERT_EQ(found[i] != SlotTable::zeros(), known) << round;
      ASSERT_EQ(value_of(found[i]), known ? rows.at(mix64(keys[i])) : 0);
    }
    std::map<uint64_t, uint32_t> listed;
    for (const auto each = table->cursor(); each->next();) listed[each->hash] = value_of(each->row);
    ASSERT_EQ(listed, rows);
  }
}

TEST(SlotTable, UncheckedDamageIsMetBeforeItIsUsed) {
  Random random(2);
  const auto rows = some_rows(random, 150, 60);
  std::array<Appender, 3> arrays;
  SlotWriter writer(arrays, 100, rows.size());
  std::vector<Key> keys;
  for (const auto& [hash, value] : rows) {
    writer.add(hash, std::vector(100, static_cast<std::byte>(value)).data());
    keys.push_back(unmix64(hash));
  }
  const SlotLayout layout = writer.finish();
  size_t refusals = 0;
  for (size_t round = 0; round < 300; ++round) {
    std::array<Buffer<std::byte>, 3> copies;
    for (size_t i = 0; i < 3; ++i) copies[i].append(arrays[i].held());
    copies[round % 3][random.below(copies[round % 3].size())] ^= std::byte{0x80};
    const SlotTable table(layout, {copies[0].data(), copies[1].data(), copies[2].data()}, {}, "it");
    for (const Key key : keys) {
      const std::byte* row = nullptr;
      if (error_of([&] { table.find({&key, 1}, &row); }) != "no error") {
        ++refusals;
        continue;
      }
      ASSERT_NE(row, SlotTable::zeros());
      ASSERT_EQ(std::count(row, row + 100, static_cast<std::byte>(rows.at(mix64(key)))), 100);
    }
    EXPECT_ERROR(table.check_all(), "it is damaged");
  }
  EXPECT_GT(refusals, 300U);
  EXPECT_LT(refusals, 300 * keys.size() / 2) << "the rest of a table stays usable";
}

}  // namespace
}  // namespace embertide
