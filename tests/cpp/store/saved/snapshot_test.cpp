#include <numeric>

#include "embertide/store/disk/spill_folder.h"
#include "support/faulty_files.h"
#include "support/helpers.h"
#include "support/table_calls.h"

namespace embertide {
namespace {

class Snapshot : public testing::Test {
 protected:
  // Every key from 0 to `count` gets one more step.
  Contents train(size_t count) {
    std::vector<Key> keys(count);
    std::iota(keys.begin(), keys.end(), 0U);
    add_gradients(tables, {&table, keys}, Random(count).floats(count * table.dim()));
    tables.step();
    return contents(tables, table);
  }

  Contents saved() {
    EagerTables loaded(load(folder));
    return contents(loaded, loaded.store().table("t"));
  }

  TempFolder temp;
  std::string folder = temp / "store";
  FaultyFiles files;
  EagerTables tables{std::make_shared<Store>(StoreOptions{})};
  Table& table = tables.store().add_table(table_settings("t", 500, adam()));
};

TEST_F(Snapshot, DamageAnywhereIsFound) {
  const Contents wanted = train(2);
  save(tables.store(), files, folder);
  for (const std::string& name : files.list(folder)) {
    const std::string path = join_path(folder, name);
    std::vector<std::byte> bytes(files.open(path, Caching::normal)->size());
    files.open(path, Caching::normal)->read(0, bytes);
    const auto rewrite = [&](size_t size) {
      files.remove(path);
      files.create(path, Caching::normal)->write(0, std::span(bytes).first(size));
    };
    for (size_t at = 0; at < bytes.size(); at += bytes.size() / 150 + 1) {
      bytes[at] ^= std::byte{4};
      rewrite(bytes.size());
      const std::string error = error_of([&] { EXPECT_EQ(saved(), wanted); });
      EXPECT_NE(error.find(folder), std::string::npos) << name << " " << at << " " << error;
      bytes[at] ^= std::byte{4};
    }
    rewrite(bytes.size() / 2);
    EXPECT_ERROR(saved(), "damaged");
    rewrite(bytes.size());
  }
  EXPECT_EQ(saved(), wanted);
}

TEST_F(Snapshot, APowerCutAtAnyCallLeavesOneWholeState) {
  for (const bool spill_folder : {false, true}) {
    bool saved_whole = false;
    for (size_t calls = 0; !saved_whole; ++calls) {
      const TempFolder place;
      FaultyFiles disk;
      EagerTables store(std::make_shared<Store>(
          StoreOptions{.disk = {spill_folder ? place / "spill" : "", &disk}}));
      Table& rows = store.store().add_table(table_settings("t", 4, adam()));
      const auto make = [&](const std::vector<Key>& keys) {
        lookup(store, {&rows, keys}, Access::train);
        return contents(store, rows);
      };
      folder = place / "saved";
      const Contents before = make({1, 2, 3});
      save(store.store(), disk, folder);
      const Contents after = make({4, 5});
      disk.fail_after(calls, true);
      const bool done = error_of([&] { save(store.store(), disk, folder); }) == "no error";
      saved_whole = !disk.failed();
      disk.cut_power();
      EXPECT_TRUE(saved() == after || (!done && saved() == before)) << calls;
    }
  }
}

TEST_F(Snapshot, ASpillFolderThatIsShortOfSpaceOrInMemoryGetsAWarning) {
  const auto warnings = [&](const Volume& volume) {
    files.pretended_volume = volume;
    testing::internal::CaptureStderr();
    const Store store({.budget = {.bytes = 50'000'000}, .disk = {temp / "spill", &files}});
    return testing::internal::GetCapturedStderr();
  };
  EXPECT_EQ(warnings({.free_bytes = 2'000'000'000}), "");
  EXPECT_NE(warnings({.free_bytes = 5'000'000}).find("has 5MB left"), std::string::npos);
  EXPECT_NE(warnings({.free_bytes = 2'000'000'000, .in_memory = true}).find("is on tmpfs"),
            std::string::npos);
}

TEST_F(Snapshot, TwoWritersCannotShareAFolder) {
  const FolderWriter first(files, folder, "store");
  EXPECT_ERROR(save(tables.store(), files, folder), "in use by another");
}

TEST_F(Snapshot, AWriterFirstRemovesWhatAKilledOneLeft) {
  const Contents wanted = train(2);
  save(tables.store(), files, folder);
  files.create(join_path(folder, "notes.tmp"), Caching::normal);
  const std::vector<std::string> before = files.list(folder);
  for (const char* suffix : {"seg", "blob", "tmp"}) {
    files.create(join_path(folder, unique_file_name(suffix)), Caching::normal);
  }
  {
    const FolderWriter abandoned(files, folder, "store");
  }
  EXPECT_EQ(files.list(folder), before);
  EXPECT_EQ(saved(), wanted);
}

TEST_F(Snapshot, AnUnmarkedSpillFolderIsEmptiedOnlyOffTheNetwork) {
  const std::string usual = join_path(folder, spill_folder_name);
  const std::string segment = join_path(usual, unique_file_name("seg"));
  files.make_folder(usual);
  files.create(segment, Caching::normal);
  files.pretended_volume = Volume{.networked = true};
  testing::internal::CaptureStderr();
  EXPECT_NE(SpillFolder::open(files, folder)->path(), usual);
  EXPECT_NE(testing::internal::GetCapturedStderr().find(usual), std::string::npos);
  EXPECT_EQ(files.kind(segment), PathKind::file);
  files.pretended_volume.reset();
  EXPECT_EQ(SpillFolder::open(files, folder)->path(), usual);
  EXPECT_TRUE(files.list(folder).empty());
}

}  // namespace
}  // namespace embertide
