#include "support/faulty_files.h"
#include "support/helpers.h"
#include "support/trivial_table.h"

namespace embertide {
namespace {

constexpr size_t tight = 6'500'000;

struct Case {
  const char* name;
  size_t budget;
  uint64_t min_count;
  uint64_t expire_after;
};

// Two tables of different widths, through every call, with saves and reopenings under other
// budgets.
class RandomCalls : public testing::TestWithParam<Case> {
 protected:
  RandomCalls() {
    for (const size_t dim : {40U, 3U}) {
      const Json settings =
          table_settings(cat("t", dim), dim, sgd(TrivialTable::rate, TrivialTable::momentum));
      models.emplace_back(first->add_table(settings.with("min_count", GetParam().min_count)
                                               .with("expire_after", GetParam().expire_after)));
    }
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
      ASSERT_TRUE(lookup(*tables, {&table, keys}, access) == model.lookup(keys, access));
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
      tables->prefetch(std::vector<FieldIds>{{&table, keys}});
    } else {
      save_and_maybe_reopen();
    }
    ASSERT_EQ(tables->store().tables()[which]->size(), model.size());
  }

  void save_and_maybe_reopen() {
    const std::string folder = temp / cat("saved", random.below(2));
    save(tables->store(), local_file_system(), folder);
    if (random.below(2) == 0) return;
    disk_hits += tables->store().context().disk.stats.disk_hits;
    const std::array budgets = {GetParam().budget, GetParam().budget, size_t{0}, tight};
    tables = std::make_unique<EagerTables>(
        load(folder, {.threads = 1 + random.below(3),
                      .budget = {budgets[random.below(budgets.size())]},
                      .disk = {.path = random.below(2) == 0 ? "" : temp / "spill",
                               .allow_ring = random.below(2) == 0}}));
    for (TrivialTable& each : models) each.pending.clear();
  }

  TempFolder temp;
  Random random{11};
  std::shared_ptr<Store> first =
      std::make_shared<Store>(StoreOptions{.seed = 9, .threads = 3, .budget = {GetParam().budget}});
  std::unique_ptr<EagerTables> tables = std::make_unique<EagerTables>(first);
  std::vector<TrivialTable> models;
  std::vector<Key> keys;
  uint64_t disk_hits = 0;
};

INSTANTIATE_TEST_SUITE_P(Budgets, RandomCalls,
                         testing::Values(Case{"roomy", 0, 1, 0}, Case{"tight", tight, 1, 0},
                                         Case{"admission", tight, 3, 0},
                                         Case{"expiry", tight, 1, 150},
                                         Case{"both", tight, 2, 200}),
                         [](const auto& each) { return each.param.name; });

TEST_P(RandomCalls, MatchATrivialTableBitForBit) {
  for (int i = 0; i < 3000; ++i) ASSERT_NO_FATAL_FAILURE(call()) << i;
  for (size_t i = 0; i < models.size(); ++i) {
    EXPECT_TRUE(contents(*tables, *tables->store().tables()[i]) == models[i].weights());
  }
  EXPECT_GT(disk_hits, 1000U);
}

}  // namespace
}  // namespace embertide
