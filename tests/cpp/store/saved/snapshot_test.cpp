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

  // With too little memory for more than a few hundred rows.
  std::shared_ptr<Store> load_on_disk(const std::string& from) {
    return load(from, {.budget = {.bytes = 4'000'000}, .disk = {temp / "spill", &files}});
  }

  void flip_a_bit(const std::string& path, size_t at) {
    std::vector<std::byte> bytes(files.open(path, Caching::normal)->size());
    files.open(path, Caching::normal)->read(0, bytes);
    bytes[at] ^= std::byte{4};
    files.remove(path);
    files.create(path, Caching::normal)->write(0, bytes);
  }

  std::vector<Json> saved_segments(const std::string& from) {
    return FolderReader(files, from).content()["store"]["shards"].items()[0]["segments"].items();
  }

  // Makes the folder what a release without key lists writes.
  void drop_key_lists() {
    const Json content = FolderReader(files, folder).content();
    const Json shard = content["store"]["shards"].items()[0];
    FolderWriter writer(files, folder, "store");
    writer.take_over(shard["live"]["file"].text());
    std::vector<Json> segments;
    for (const Json& each : shard["segments"].items()) {
      writer.take_over(each["file"].text());
      segments.push_back(Json::object(
          {{"file", each["file"]}, {"width", each["width"]}, {"records", each["records"]}}));
    }
    const Json shards = Json::array({shard.with("segments", Json::array(segments))});
    writer.commit(content.with("store", content["store"].with("shards", shards)));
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

TEST_F(Snapshot, RowsThatStayOnDiskAreCheckedWhenUsedAndNotRead) {
  const Contents wanted = train(1000);
  save(tables.store(), files, folder);
  const Json segment = saved_segments(folder)[0];
  const std::string rows = join_path(folder, segment["file"].text());
  flip_a_bit(rows, 100);
  {
    EagerTables loaded(load_on_disk(folder));
    Table& own = loaded.store().table("t");
    EXPECT_EQ(own.disk_index.size(), 1000U);
    size_t refused = 0;
    for (const auto& [key, row] : wanted) {
      const std::vector<Key> keys = {key};
      const std::vector<float>& weights = row;
      const std::string error =
          error_of([&] { EXPECT_EQ(lookup(loaded, {&own, keys}, Access::train), weights); });
      refused += error.starts_with(rows + " is damaged") ? 1 : 0;
    }
    EXPECT_EQ(refused, 1U);
  }
  flip_a_bit(rows, 100);
  const std::string list = join_path(folder, segment["keys"].text());
  flip_a_bit(list, 3);
  EXPECT_ERROR(load_on_disk(folder), list + " is damaged");
  EXPECT_ERROR(verify_store(FolderReader(files, folder)), list + " is damaged");
}

TEST_F(Snapshot, SegmentsWithoutKeyListsLoadAndGetThemAtTheNextSave) {
  train(1000);
  save(tables.store(), files, folder);
  const Contents wanted = train(300);
  save(tables.store(), files, folder);
  for (const bool can_link : {true, false}) {
    drop_key_lists();
    files.can_link = can_link;
    const std::shared_ptr<Store> store = load_on_disk(folder);
    for (const std::string& next : {temp / cat("next", size_t{can_link}), folder}) {
      save(*store, files, next);
      for (const Json& segment : saved_segments(next)) EXPECT_TRUE(segment.has("keys"));
      EagerTables loaded(load_on_disk(next));
      EXPECT_EQ(contents(loaded, loaded.store().table("t")), wanted);
    }
  }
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

TEST_F(Snapshot, AManifestThatCouldNotBeReadReplacesNothing) {
  const Contents wanted = train(2);
  save(tables.store(), files, folder);
  const Json deep = Json::parse(std::string(63, '[') + std::string(63, ']'));
  EXPECT_ERROR(FolderWriter(files, folder, "store").commit(Json::object({{"deep", deep}})),
               "could not be read again: JSON is nested more than 64");
  EXPECT_EQ(saved(), wanted);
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
