#include "support/faulty_files.h"
#include "support/helpers.h"
#include "support/trivial_table.h"

namespace embertide {
namespace {

constexpr size_t least_budget = 6'500'000;

struct Case {
  const char* name;
  size_t budget;
  uint64_t min_count;
  uint64_t expire_after;
  size_t device_memory = 0;
};

// Two tables of different widths, through every call, with saves and reopenings under other
// budgets.
class RandomCalls : public testing::TestWithParam<Case> {
 protected:
  void SetUp() override {
    if (GetParam().device_memory != 0 && !has_device()) GTEST_SKIP();
    first =
        std::make_shared<Store>(placed({.seed = 9, .threads = 3, .budget = {GetParam().budget}}));
    tables = std::make_unique<EagerTables>(first);
    for (const size_t dim : {40U, 3U}) {
      const Json settings =
          table_settings(cat("t", dim), dim, sgd(TrivialTable::rate, TrivialTable::momentum));
      models.emplace_back(first->add_table(settings.with("min_count", GetParam().min_count)
                                               .with("expire_after", GetParam().expire_after)));
    }
  }

  static StoreOptions placed(StoreOptions options) {
    options.device_memory = GetParam().device_memory;
    if (options.device_memory != 0) options.device = new_device();
    return options;
  }

  std::vector<float> look_up(Table& table, Access access) {
    Device* device = tables->store().device();
    if (device == nullptr || random.below(4) == 0) return lookup(*tables, {&table, keys}, access);
    std::vector<float> rows(keys.size() * table.dim());
    DeviceMemory memory(*device);
    const Matrix output = packed_matrix(memory.floats(rows.size()), keys.size(), table.dim());
    tables->lookup(std::vector<FieldIds>{{&table, keys}}, access, {&output, 1}, 0);
    Parcel(*device).download(output.data, rows);
    return rows;
  }

  void call() {
    if (random.below(3) != 0) {
      keys.resize(random.below(4) == 0 ? 700 : random.below(60));
      for (Key& key : keys) key = random.below(1 + random.below(30'000)) - 3;
    }
    const size_t which = random.below(4) / 3;
    TrivialTable& model = models[which];
    Table& table = *tables->store().tables()[which];
    const std::vector<float> values = random.floats(keys.size() * table.dim());
    const size_t kind = random.below(100);
    if (kind < 35) {
      const Access access = kind < 28 ? Access::train : Access::read;
      ASSERT_TRUE(look_up(table, access) == model.lookup(keys, access));
    } else if (kind < 55) {
      add_gradients(*tables, {&table, keys}, values);
      model.add_gradients(keys, values);
    } else if (kind < 80) {
      tables->step();
      for (TrivialTable& each : models) each.step();
    } else if (kind < 88) {
      tables->assign(table, keys, packed_matrix(values.data(), keys.size(), table.dim()));
      model.assign(keys, values);
    } else if (kind < 91) {
      tables->remove(table, keys);
      model.remove(keys);
    } else if (kind < 99) {
      foresee(table);
      tables->prefetch(std::vector<FieldIds>{{&table, keys}});
    } else {
      save_and_maybe_reopen();
    }
    ASSERT_EQ(tables->store().tables()[which]->size(), model.size());
  }

  // Most of these keys never come.
  void foresee(Table& table) {
    Random own(tables->store().steps());
    std::vector<Key> coming(500);
    for (Key& key : coming) key = own.below(20'000);
    tables->store().budget().want_look_ahead(1000);
    tables->store().residence().foresee(std::vector<ComingKeys>{{&table, coming}}, own.below(40));
  }

  void save_and_maybe_reopen() {
    const std::string folder = temp / cat("saved", random.below(2));
    save(tables->store(), local_file_system(), folder);
    if (random.below(2) == 0) return;
    disk_hits += tables->store().context().disk.stats.disk_hits;
    if (const DeviceTier* tier = tables->store().device_tier())
      written_back += tier->stats().written_back;
    const std::array budgets = {GetParam().budget, GetParam().budget, size_t{0}, least_budget};
    tables = std::make_unique<EagerTables>(
        load(folder, placed({.threads = 1 + random.below(3),
                             .budget = {budgets[random.below(budgets.size())]},
                             .disk = {.path = random.below(2) == 0 ? "" : temp / "spill",
                                      .allow_ring = random.below(2) == 0}})));
    for (TrivialTable& each : models) each.pending.clear();
  }

  TempFolder temp;
  Random random{11};
  std::shared_ptr<Store> first;
  std::unique_ptr<EagerTables> tables;
  std::vector<TrivialTable> models;
  std::vector<Key> keys;
  uint64_t disk_hits = 0;
  uint64_t written_back = 0;
};

INSTANTIATE_TEST_SUITE_P(Budgets, RandomCalls,
                         testing::Values(Case{"roomy", 0, 1, 0}, Case{"tight", least_budget, 1, 0},
                                         Case{"admission", least_budget, 3, 0},
                                         Case{"expiry", least_budget, 1, 150},
                                         Case{"both", least_budget, 2, 200},
                                         Case{"device", least_budget, 1, 0, 800'000},
                                         Case{"device_with_both", least_budget, 2, 200, 800'000}),
                         [](const auto& each) { return each.param.name; });

TEST_P(RandomCalls, MatchATrivialTableBitForBit) {
  for (int i = 0; i < 3000; ++i) ASSERT_NO_FATAL_FAILURE(call()) << i;
  for (size_t i = 0; i < models.size(); ++i) {
    EXPECT_TRUE(contents(*tables, *tables->store().tables()[i]) == models[i].weights());
  }
  EXPECT_GT(disk_hits, 1000U);
  EXPECT_EQ(written_back > 1000, GetParam().device_memory != 0);
}

// Calls so large that every phase is shared, and that several parts hold keys of one shard.
class ManyParts : public testing::TestWithParam<Case> {};

INSTANTIATE_TEST_SUITE_P(Budgets, ManyParts,
                         testing::Values(Case{"roomy", 0, 2, 3}, Case{"tight", 18'000'000, 1, 0},
                                         Case{"both", 18'000'000, 2, 8}),
                         [](const auto& each) { return each.param.name; });

TEST_P(ManyParts, MatchATrivialTableBitForBit) {
  const auto store =
      std::make_shared<Store>(StoreOptions{.threads = 64, .budget = {GetParam().budget}});
  EagerTables tables(store);
  const Json settings = table_settings("t", 24, sgd(TrivialTable::rate, TrivialTable::momentum));
  Table& table = store->add_table(settings.with("min_count", GetParam().min_count)
                                      .with("expire_after", GetParam().expire_after));
  TrivialTable model(table);
  Random random(3);
  std::vector<Key> keys(70'000);
  const std::vector<float> gradients = random.floats(keys.size() * table.dim());
  for (size_t step = 0; step < 12; ++step) {
    // One key has a quarter of the ids, and the others come back after some steps.
    for (Key& key : keys) key = random.below(4) == 0 ? 0 : step % 6 * 11'000 + random.below(16'000);
    ASSERT_TRUE(lookup(tables, {&table, keys}, Access::train) == model.lookup(keys, Access::train));
    add_gradients(tables, {&table, keys}, gradients);
    model.add_gradients(keys, gradients);
    tables.step();
    model.step();
    ASSERT_EQ(table.size(), model.size());
  }
  EXPECT_EQ(store->context().disk.stats.disk_hits > 1000, GetParam().budget != 0);
  EXPECT_TRUE(contents(tables, table) == model.weights());
}

}  // namespace
}  // namespace embertide
