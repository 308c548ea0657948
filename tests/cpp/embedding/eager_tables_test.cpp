#include <thread>

#include "embertide/embedding/eager_tables.h"
#include "embertide/embedding/given_ids.h"
#include "support/faulty_files.h"
#include "support/helpers.h"
#include "support/table_calls.h"
#include "support/thread_job.h"

namespace embertide {
namespace {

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

TEST(EagerTables, SumsThatAreEditedAfterTheirCheckAreCheckedAgain) {
  EagerTables tables(std::make_shared<Store>(StoreOptions{}));
  Table& table = tables.store().add_table(table_settings("t", 1, sgd(1)));
  const std::vector<Key> keys = {7};
  const std::vector<float> before = lookup(tables, {&table, keys}, Access::train);
  add_gradients(tables, {&table, keys}, {1});
  tables.visit_gradients(table, true,
                         [](auto, std::span<float> sums) { sums[0] = 2 * max_gradient; });
  EXPECT_ERROR(tables.step(), "key 7 in table");
  EXPECT_EQ(lookup(tables, {&table, keys}, Access::read), before);
}

TEST(EagerTables, APreviewShowsNewRowsWithoutMakingThemOrThePadding) {
  EagerTables tables(std::make_shared<Store>(StoreOptions{}));
  Table& table = tables.store().add_table(table_settings("t", 1, adam()));
  const std::vector<Key> keys = {4, 9, 5, 4};
  GivenIds ids(keys, std::nullopt, std::nullopt, Pooling::sum);
  ids.omit(9);
  const std::vector<float> shown = lookup(tables, ids.of(table), Access::preview);
  EXPECT_EQ(table.pool().used(), 0U);
  EXPECT_EQ(lookup(tables, ids.of(table), Access::train), shown);
  EXPECT_EQ(table.size(), 2U);
  EXPECT_TRUE(shown[0] != 0 && shown[1] == 0);
}

TEST(EagerTables, ShardedCountsAreGlobalAndASaveThatFailsOnOneProcessFailsOnAll) {
  const TempFolder temp;
  ThreadJob::run(3, [&](const auto& job) {
    FaultyFiles files;
    const auto tables = std::make_shared<EagerTables>(std::make_shared<Store>(
        StoreOptions{.threads = 1, .disk = {.files = &files}, .communicator = job}));
    Table& table =
        tables->store().add_table(table_settings("t", 1, sgd(1)).with("min_count", uint64_t{6}));
    const std::vector<Key> keys = {1, 1, 2, 3, 3, 3};
    const std::vector<float> first = lookup(*tables, {&table, keys}, Access::train);
    EXPECT_TRUE(first[0] != 0 && first[2] == 0 && first[3] != 0);
    save(tables->store(), files, temp / "saved");
    add_gradients(*tables, {&table, keys}, {1, 1, 1, 1, 1, 1});
    tables->step();
    EXPECT_EQ(lookup(*tables, {&table, keys}, Access::read)[0], first[0] - 6);

    if (job->rank() == 2) files.fail_after(0, false);
    EXPECT_NE(error_of([&] { save(tables->store(), files, temp / "saved"); }), "no error");
    job->barrier();
    EagerTables loaded(load(temp / "saved"));
    EXPECT_EQ(lookup(loaded, {&loaded.store().table("t"), keys}, Access::read), first);
  });
}

}  // namespace
}  // namespace embertide
