#include <fstream>
#include <numeric>

#include "embertide/store/disk/key_list.h"
#include "support/faulty_files.h"
#include "support/helpers.h"
#include "support/table_calls.h"

namespace embertide {
namespace {

constexpr size_t record_bytes = 212;
constexpr size_t budget = 6'000'000;

std::vector<Key> key_range(size_t begin, size_t end) {
  std::vector<Key> keys(end - begin);
  std::iota(keys.begin(), keys.end(), begin);
  return keys;
}

class TieredTable {
 public:
  TieredTable(size_t bytes, const DiskOptions& disk,
              const Json& settings = table_of_200_bytes(false))
      : tables(
            std::make_shared<Store>(StoreOptions{.threads = 2, .budget = {bytes}, .disk = disk})),
        table(tables.store().add_table(settings)) {}

  void train(const std::vector<Key>& keys) {
    lookup(tables, {&table, keys}, Access::train);
    add_gradients(tables, {&table, keys}, Random(keys[0]).floats(keys.size() * table.dim()));
    tables.step();
  }
  void train_range(size_t begin, size_t end) {
    for (; begin < end; begin += 500) train(key_range(begin, std::min(end, begin + 500)));
  }
  Contents rows() { return contents(tables, table); }
  const TierStats& stats() { return tables.store().context().disk.stats; }

  EagerTables tables;
  Table& table;
};

size_t folder_bytes(const std::string& folder) {
  size_t total = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) total += entry.file_size();
  }
  return total;
}

Contents saved_rows(const std::string& folder) {
  EagerTables loaded(load(folder));
  return contents(loaded, loaded.store().table("t"));
}

TEST(DiskIndex, FindsEveryEntryWithinTenBytesAKey) {
  DiskIndex index;
  const auto count = [&](Key key) {
    size_t found = 0;
    index.find(key, [&](Location location) { found += location == key + 1 ? 1 : 0; });
    return found;
  };
  for (Key key = 0; key < 400'000; ++key) {
    index.insert(key, key + 1);
    ASSERT_TRUE(key < 50'000 || key % 1000 != 0 || index.bytes() < 10 * key) << key;
  }
  for (Key key = 0; key < 400'000; key += 2) index.erase(key, key + 1);
  for (Key key = 0; key < 400'000; ++key) ASSERT_EQ(count(key), key % 2) << key;
  EXPECT_LT(index.bytes(), 10.1 * 200'000);
}

TEST(Tiers, KeysWithOneFingerprintKeepTheirOwnRows) {
  std::map<uint64_t, Key> seen;
  std::vector<Key> pair;
  for (Key key = 1'000'000; pair.empty(); ++key) {
    const auto [found, fresh] =
        seen.try_emplace(mix64(key) >> location_bits << 5 | shard_of(key), key);
    if (!fresh) pair = {found->second, key};
  }
  const TempFolder temp;
  TieredTable tight(budget, {temp / "spill"});
  TieredTable roomy(0, {});
  for (TieredTable* each : {&tight, &roomy}) {
    for (const Key key : {pair[0], pair[1], pair[0]}) {
      each->train({key});
      for (size_t pass = 0; pass < 4; ++pass) each->train_range(pass * 9000, pass * 9000 + 9000);
    }
  }
  EXPECT_TRUE(tight.rows() == roomy.rows());
}

TEST(Tiers, AScanDoesNotFlushHotRows) {
  TieredTable store(budget, {});
  store.train_range(10'000, 40'000);
  for (int round = 0; round < 4; ++round) store.train_range(0, 500);
  store.train_range(40'000, 140'000);
  const uint64_t before = store.stats().disk_hits;
  store.train_range(0, 500);
  EXPECT_EQ(store.stats().disk_hits, before);
  store.train_range(40'000, 40'500);
  EXPECT_EQ(store.stats().disk_hits, before + 500);
}

TEST(Tiers, AHintIsReadAheadWithEitherReader) {
  for (const bool ring : {true, false}) {
    TieredTable store(20'000'000, {.allow_ring = ring});
    store.train_range(0, 200'000);
    const uint64_t before = store.stats().disk_hits;
    const std::vector<Key> keys = key_range(120'000, 120'500);
    store.tables.prefetch(std::vector<FieldIds>{{&store.table, key_range(120'000, 120'600)}});
    store.train(keys);
    EXPECT_EQ(store.stats().disk_hits, before + 500);
    EXPECT_EQ(store.stats().fetched_ahead, 500U);
  }
}

TEST(Tiers, CompactionKeepsTheDiskUnderTwiceTheLiveRows) {
  const TempFolder temp;
  TieredTable store(budget, {temp / "spill"});
  store.train_range(0, 50'000);
  Random random(1);
  std::vector<Key> keys(1000);
  for (int step = 0; step < 250; ++step) {
    for (Key& key : keys) key = random.below(50'000);
    store.train(keys);
    ASSERT_LT(folder_bytes(temp / "spill"), 2 * 50'000 * record_bytes) << step;
  }
  EXPECT_GT(store.stats().bytes_written, 4 * 50'000 * record_bytes);
}

TEST(Tiers, ExpiredRowsGiveTheirSpaceBack) {
  const TempFolder temp;
  const Json expiring = table_of_200_bytes(false).with("expire_after", uint64_t{60});
  TieredTable tight(budget, {temp / "spill"}, expiring);
  TieredTable roomy(0, {}, expiring);
  for (TieredTable* each : {&tight, &roomy}) {
    each->train_range(0, 200'000);
    EXPECT_EQ(each->table.size(), 30'000U);
    EXPECT_LT(each->table.tiers().keys(), 70'000U);
  }
  EXPECT_LT(folder_bytes(temp / "spill"), 2 * 30'000 * record_bytes);
}

TEST(Tiers, ADamagedKeyListInTheSpillFolderIsNamed) {
  TieredTable store(budget, {});
  store.train_range(0, 40'000);
  RowLog& log = store.table.tiers().log();
  log.flush();
  const Segment& segment = *log.segments().begin()->second;
  const std::string list = key_list_of(segment.scratch_path);
  std::fstream(list, std::ios::in | std::ios::out | std::ios::binary) << "junk";
  EXPECT_ERROR(scan_headers(segment, [](const RowHeader&, size_t) {}), list + " is damaged");
}

class TiersWithFaults : public testing::TestWithParam<bool> {
 protected:
  Json settings = table_of_200_bytes(GetParam());
};
INSTANTIATE_TEST_SUITE_P(Compact, TiersWithFaults, testing::Bool());

TEST_P(TiersWithFaults, AFullDiskThrowsAndLosesNothing) {
  const TempFolder temp;
  FaultyFiles files;
  TieredTable tight(budget, {temp / "spill", &files}, settings);
  TieredTable roomy(0, {}, settings);
  size_t failures = 0;
  for (size_t begin = 0; begin < 60'000; begin += 500) {
    const std::vector<Key> keys = key_range(begin % 40'000, begin % 40'000 + 500);
    if (begin % 10'000 == 0) files.fail_after(begin / 10'000, true);
    if (const std::string error =
            error_of([&] { lookup(tight.tables, {&tight.table, keys}, Access::train); });
        error != "no error") {
      EXPECT_EQ(error, "No space left on device");
      ++failures;
      files.heal();
    }
    tight.train(keys);
    roomy.train(keys);
  }
  files.heal();
  EXPECT_GT(failures, 1U);
  EXPECT_TRUE(tight.rows() == roomy.rows());
}

TEST(Checkpoint, WritesOnlyWhatChangedAndOutlivesTheOthers) {
  for (const size_t bytes : {budget, size_t{0}}) {
    const TempFolder temp;
    TieredTable store(bytes, {bytes != 0 ? temp / "spill" : ""});
    store.train_range(0, 50'000);
    save(store.tables.store(), local_file_system(), temp / "first");
    const uint64_t before = store.stats().bytes_written;
    store.train_range(20'000, 20'500);
    save(store.tables.store(), local_file_system(), temp / "second");
    EXPECT_LT(store.stats().bytes_written - before, 520 * record_bytes);
    std::filesystem::remove_all(temp / "first");
    EXPECT_TRUE(saved_rows(temp / "second") == store.rows());
    std::filesystem::remove_all(temp / "second");
    save(store.tables.store(), local_file_system(), temp / "third");
    EXPECT_TRUE(saved_rows(temp / "third") == store.rows());
  }
}

// Whether the save reached the failing call.
bool survives_failure(const Json& settings, size_t calls, bool crash, bool spills, bool links) {
  const TempFolder temp;
  const std::string folder = temp / "saved";
  FaultyFiles files;
  files.can_link = links;
  TieredTable store(spills ? 2'400'000 : 0, {spills ? temp / "spill" : "", &files}, settings);
  store.train_range(0, 2000);
  const Contents before = store.rows();
  save(store.tables.store(), files, folder);
  const std::vector<std::string> old_files = files.list(folder);
  store.train_range(500, 4000);
  const Contents after = store.rows();

  files.fail_after(calls, crash);
  const bool saved = error_of([&] { save(store.tables.store(), files, folder); }) == "no error";
  const bool reached = files.failed();
  files.heal();
  const Contents found = saved_rows(folder);
  EXPECT_TRUE(found == after || (!saved && found == before)) << calls;
  EXPECT_TRUE(crash || found == after || files.list(folder) == old_files) << calls;

  save(store.tables.store(), files, folder);
  EXPECT_TRUE(saved_rows(folder) == after) << calls;
  EXPECT_LT(folder_bytes(folder), 2 * 4000 * record_bytes) << calls;
  return reached;
}

TEST_P(TiersWithFaults, AFailureAtAnyCallOfASaveLeavesOneWholeStateAndTheNextWorks) {
  for (const bool crash : {false, true}) {
    for (const auto& [spills, links] : {std::pair(false, true), {true, true}, {true, false}}) {
      size_t calls = 0;
      while (survives_failure(settings, calls, crash, spills, links)) ++calls;
      EXPECT_GT(calls, 10U);
    }
  }
}

}  // namespace
}  // namespace embertide
