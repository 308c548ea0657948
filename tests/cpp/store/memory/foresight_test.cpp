#include <fstream>
#include <set>

#include "support/faulty_files.h"
#include "support/helpers.h"
#include "support/table_calls.h"

namespace embertide {
namespace {

TEST(WantedRecords, TakesTheChainThatASetWouldGive) {
  Random random(2);
  for (const size_t gap : {0U, 1U, 20U, 64U, 200U}) {
    WantedRecords wanted;
    wanted.cover(6 * page_records);
    std::set<Location> model;
    const auto any = [&] { return page_records + random.below(5 * page_records); };
    for (int turn = 0; turn < 400; ++turn) {
      const std::array added = {any(), any(), any(), any()};
      wanted.add(added);
      model.insert(added.begin(), added.end());
      const Location from = any();
      wanted.take(from);
      model.erase(from);
      std::set<Location> chain;
      for (const Location step : {Location{1}, ~Location{0}}) {
        for (Location at = from + step, left = gap;
             left-- > 0 && at / page_records == from / page_records; at += step) {
          if (model.erase(at) == 0) continue;
          chain.insert(at);
          left = gap;
        }
      }
      std::set<Location> taken;
      wanted.take_around(from, gap, [&](Location at) { EXPECT_TRUE(taken.insert(at).second); });
      ASSERT_EQ(taken, chain) << gap << " " << turn;
    }
  }
}

TEST(Eviction, TakesUnneededRowsFirstAndThenThoseNeededLatest) {
  ThreadPool threads(1);
  RowPool pool(1);
  std::vector<Slot> slots(3200);
  pool.allocate(slots.size(), slots.data(), threads);
  for (const Slot slot : slots) pool.header(slot) = {.key = slot, .used = 1};
  Eviction eviction(pool, threads);
  for (const Slot slot : slots) {
    eviction.foresight().foresee(slot % 16);
    eviction.foresight().expect(0, {&pool.header(slot).key, 1}, &slot);
  }
  for (const size_t distance : {0U, 15U}) {
    for (const Slot victim : eviction.choose(distance == 0 ? 200 : 50)) {
      EXPECT_EQ(victim % 16, distance);
      pool.release(victim);
    }
  }
}

// Batches of random keys among many more than fit, each of which is hinted two steps before.
class Foreseeing {
 public:
  static constexpr size_t all_keys = 100'000;
  static constexpr size_t steps = 120;

  Foreseeing(size_t budget, size_t window, const DiskOptions& disk = {},
             const Json& settings = table_of_200_bytes(false))
      : tables(
            std::make_shared<Store>(StoreOptions{.threads = 2, .budget = {budget}, .disk = disk})),
        table(tables.store().add_table(settings)),
        window_(window) {
    for (size_t first = 0; first < all_keys; first += 1000) {
      std::vector<Key> keys(1000);
      for (size_t i = 0; i < keys.size(); ++i) keys[i] = (first + i) * 7919 % all_keys;
      lookup(tables, {&table, keys}, Access::train);
    }
    Random random(4);
    for (std::vector<Key>& batch : batches_) {
      batch.resize(150);
      for (Key& key : batch) key = random.below(all_keys + 10'000);
    }
  }

  // `attempt` makes each call that may write.
  void train(size_t step, FunctionRef<void(FunctionRef<void()>)> attempt) {
    const std::vector<Key>& keys = batches_[step];
    attempt([&] { lookup(tables, {&table, keys}, Access::train); });
    if (window_ > 0) tables.store().budget().want_look_ahead(100'000);
    for (; step > 0 && foreseen_ < std::min(step + window_, steps); ++foreseen_) {
      const ComingKeys coming = {&table, batches_[foreseen_]};
      if (foreseen_ > step) tables.store().residence().foresee({&coming, 1}, foreseen_ - step);
    }
    if (step + 2 < steps) tables.prefetch(std::vector<FieldIds>{{&table, batches_[step + 2]}});
    add_gradients(tables, {&table, keys}, Random(step).floats(keys.size() * table.dim()));
    attempt([&] { tables.step(); });
  }
  Foreseeing& train() {
    for (size_t step = 0; step < steps; ++step)
      train(step, [](FunctionRef<void()> call) { call(); });
    return *this;
  }
  Contents rows() { return contents(tables, table); }
  TierStats stats() { return tables.store().context().disk.stats; }

  EagerTables tables;
  Table& table;

 private:
  size_t window_;
  std::array<std::vector<Key>, steps> batches_;
  size_t foreseen_ = 0;
};

constexpr size_t foreseeing_budget = 12'000'000;

TEST(Foresight, SavesMostReadsAndChangesNoBit) {
  Foreseeing blind(foreseeing_budget, 0);
  const TierStats before = blind.train().stats();
  const Contents expected = Foreseeing(0, 0).train().rows();
  for (const bool ring : {true, false}) {
    Foreseeing seeing(foreseeing_budget, 60, {.allow_ring = ring});
    const TierStats after = seeing.train().stats();
    EXPECT_LT(after.reads, before.reads / 3 * (ring ? 1 : 2));
    EXPECT_GT(after.fetched_ahead, after.disk_hits / 10 * 9);
    // A pool that shrinks between a lookup and its step has some rows read twice.
    EXPECT_NEAR(static_cast<double>(after.memory_hits + after.disk_hits),
                static_cast<double>(before.memory_hits + before.disk_hits), 500);
    EXPECT_TRUE(seeing.rows() == expected);
  }
}

TEST(Foresight, CountsAndAdmitsNothing) {
  const Json settings = table_of_200_bytes(false).with("min_count", uint64_t{3});
  EXPECT_TRUE(Foreseeing(8'000'000, 60, {}, settings).train().rows() ==
              Foreseeing(0, 0, {}, settings).train().rows());
}

class ForesightWithFaults : public testing::TestWithParam<bool> {
 protected:
  Json settings = table_of_200_bytes(GetParam());
};
INSTANTIATE_TEST_SUITE_P(Compact, ForesightWithFaults, testing::Bool());

TEST_P(ForesightWithFaults, AFullDiskLosesNoRow) {
  const TempFolder temp;
  FaultyFiles files;
  Foreseeing seeing(foreseeing_budget, 60, {temp / "spill", &files}, settings);
  size_t failures = 0;
  for (size_t step = 0; step < Foreseeing::steps; ++step) {
    if (step % 20 == 0) files.fail_after(step / 20 % 2, true);
    seeing.train(step, [&](FunctionRef<void()> call) {
      if (error_of(call) == "no error") return;
      ++failures;
      files.heal();
      call();
    });
  }
  files.heal();
  EXPECT_GT(failures, 1U);
  EXPECT_TRUE(seeing.rows() == Foreseeing(0, 0, {}, settings).train().rows());
}

TEST_P(ForesightWithFaults, DamageIsFoundInRowsThatComeEarly) {
  const TempFolder temp;
  Foreseeing seeing(foreseeing_budget, 60, {temp / "spill"}, settings);
  RowLog& log = seeing.table.tiers().log();
  log.flush();
  const Segment& segment = *log.segments().begin()->second;
  std::fstream file(segment.scratch_path, std::ios::in | std::ios::out | std::ios::binary);
  for (size_t number = 0; number < segment.records; ++number) {
    file.seekp(static_cast<std::streamoff>(segment.format.offset(number) + 12)) << "junk";
  }
  file.close();
  EXPECT_NE(error_of([&] { seeing.train(); }).find("checksum"), std::string::npos);
}

}  // namespace
}  // namespace embertide
