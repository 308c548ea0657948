#include "embertide/store/spelling/spellings.h"

#include <thread>

#include "support/faulty_files.h"
#include "support/helpers.h"

namespace embertide {
namespace {

using Spelled = std::map<uint64_t, std::string>;  // by hash

// A few are longer than a block, and than the buffer.
std::string spelling_of(Key key) {
  return key % 1000 == 7 ? std::string(20'000, 'x') : std::string(key % 9, 'a') + cat(key);
}

SpelledIds some_ids(Random& random, size_t range, Spelled& wanted) {
  SpelledIds ids;
  for (size_t i = 0; i < 100; ++i) {
    const Key key = random.below(range);
    ids.add(key, wanted[mix64(key)] = spelling_of(key));
  }
  return ids;
}

SpellingRuns saved_runs(Spellings& spellings, FileSystem& files, const std::string& path) {
  {
    FolderWriter folder(files, path, "store");
    const Json shard = Json::object({{"spellings", spellings.save(folder)}});
    folder.commit(Json::object({{"store", Json::object({{"shards", Json::array({shard})}})}}));
  }
  return saved_spellings(FolderReader(files, path));
}

Spelled all_spelled(const SpellingRuns& runs, const std::string& feature) {
  Spelled found;
  for (SpellingCursor all(runs, {feature}); !all.done(); all.next()) {
    EXPECT_TRUE(found.empty() || found.rbegin()->first < all.hash());
    found[all.hash()] = all.text();
  }
  return found;
}

TEST(Spellings, KeepAllThatThreadsAddAcrossSavesInFewRunsAndLittleRoom) {
  const TempFolder folder;
  FileSystem& files = local_file_system();
  std::array<Spelled, 2> wanted;
  SpellingRuns runs;
  for (uint64_t round = 0; round < 4; ++round) {
    Spellings spellings({folder / "spill"}, 0, runs);
    const auto add = [&](size_t feature) {
      Random random(2 * round + feature);
      for (size_t i = 0; i < 80; ++i)
        spellings.add(cat("f", feature), some_ids(random, 5000, wanted[feature]));
    };
    std::thread first(add, 0);
    std::thread second([&] {
      add(1);
      saved_runs(spellings, files, folder / "midway");
    });
    first.join();
    second.join();
    runs = saved_runs(spellings, files, folder / "saved");
    for (size_t feature = 0; feature < 2; ++feature)
      EXPECT_TRUE(all_spelled(runs, cat("f", feature)) == wanted[feature]);
  }
  size_t needed = 0;
  size_t taken = 0;
  for (const Spelled& each : wanted) {
    for (const auto& [hash, text] : each) needed += 12 + text.size();
  }
  for (const auto& run : runs) taken += run->bytes;
  EXPECT_LT(runs.size(), 24U);
  EXPECT_LT(taken, needed * 9 / 4);
  EXPECT_TRUE(files.list(folder / "spill").empty());
}

TEST(Spellings, LoseNothingWhenAnyWriteFails) {
  for (size_t changes = 0; changes < 60; ++changes) {
    const TempFolder folder;
    FaultyFiles files;
    files.can_link = changes % 2 == 0;
    Spellings spellings({folder / "spill", &files}, 0);
    Random random(1);
    Spelled wanted;
    files.fail_after(changes, false);
    for (size_t i = 0; i < 6; ++i) {
      const SpelledIds ids = some_ids(random, 900, wanted);
      if (error_of([&] { spellings.add("f", ids); }) != "no error") spellings.add("f", ids);
    }
    EXPECT_TRUE(files.failed());
    files.heal();
    saved_runs(spellings, files, folder / "saved");
    files.cut_power();
    EXPECT_TRUE(all_spelled(saved_spellings(FolderReader(files, folder / "saved")), "f") == wanted);
  }
}

}  // namespace
}  // namespace embertide
