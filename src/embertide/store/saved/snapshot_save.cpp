// save_store. The rest of snapshot.h, which reads, is in snapshot.cpp.

#include <algorithm>

#include "embertide/base/error.h"
#include "embertide/store/disk/key_list.h"
#include "embertide/store/saved/snapshot.h"

namespace embertide {
namespace {

Json count_keys(const Table& table) {
  return Json::object({{"keys", table.size()},
                       {"counted_keys", table.counts != nullptr ? table.counts->size() : 0},
                       {"keys_in_memory", std::min(table.index.size(), table.size())}});
}

Json describe_store(Store& store, const std::vector<Json>& shards) {
  std::vector<std::vector<Json>> counts;  // by shard and by table
  for (const Json& shard : shards) {
    if (counts.emplace_back(shard["tables"].items()).size() != store.tables().size())
      invalid("the processes have different numbers of tables");
  }
  std::vector<Json> tables;
  for (const Table* table : store.tables()) {
    Json entry = Json::object({{"settings", table->settings().json},
                               {"clock", table->clock},
                               {"record_bytes", table->tiers().log().format().bytes()}});
    if (table->decay.begun()) entry = entry.with("decay", table->decay.json());
    for (const char* name : {"keys", "counted_keys", "keys_in_memory"}) {
      uint64_t total = 0;
      for (const std::vector<Json>& of_shard : counts)
        total += of_shard[tables.size()][name].integer();
      entry = entry.with(name, total);
    }
    tables.push_back(entry);
  }
  return Json::object({{"seed", store.seed()},
                       {"steps", store.steps()},
                       {"tables", Json::array(tables)},
                       {"shards", Json::array(shards)}});
}

// A segment that an earlier release wrote gets its list at its first save.
void include_key_list(Segment& segment, FolderWriter& folder) {
  std::vector<std::string> paths = {key_list_of(segment.scratch_path),
                                    key_list_of(segment.saved_path)};
  if (!segment.key_list) {
    const std::string draft = unique_file_name("tmp");
    std::unique_ptr<File> list = folder.create(draft, Caching::direct);
    rebuild_key_list(*list, segment);
    list->sync();
    segment.key_list = std::move(list);
    paths = {folder.path(draft)};
  }
  folder.include(key_list_of(segment.name), *segment.key_list, paths);
}

// Returns its entry in the manifest.
Json include_segment(Segment& segment, FolderWriter& folder) {
  if (!segment.synced) segment.file->sync();
  if (!segment.synced && segment.key_list) segment.key_list->sync();
  segment.synced = true;
  folder.include(segment.name, *segment.file, {segment.scratch_path, segment.saved_path});
  Json entry = Json::object({{"file", segment.name},
                             {"width", segment.format.width()},
                             {"records", segment.records},
                             {"live", segment.live_count}});
  if (!needs_key_list(segment.format)) return entry;
  include_key_list(segment, folder);
  return entry.with("keys", key_list_of(segment.name));
}

Json write_shard(Store& store, FolderWriter& folder) {
  store.residence().compact();
  std::vector<Json> segments;
  std::vector<std::span<const std::byte>> live_bits;
  for (Tiers* tiers : store.residence().tiers()) {
    tiers->write_changes();
    for (const auto& [serial, segment] : tiers->log().segments()) {
      segments.push_back(include_segment(*segment, folder));
      live_bits.push_back(std::as_bytes(std::span(segment->live.words)));
    }
  }
  std::vector<Json> tables;
  for (const Table* table : store.tables()) tables.push_back(count_keys(*table));
  const Json shard = Json::object({{"tables", Json::array(tables)},
                                   {"segments", Json::array(segments)},
                                   {"live", folder.write_blob(live_bits)}});
  return store.spellings() ? shard.with("spellings", store.spellings()->save(folder)) : shard;
}

void commit_shards(Store& store, FolderWriter& folder, FunctionRef<Json(FolderWriter&)> content) {
  Communicator* communicator = store.communicator();
  std::vector<Json> shards(1);
  together(communicator, [&] { shards[0] = write_shard(store, folder); });
  const bool leads = communicator == nullptr || communicator->rank() == 0;
  std::vector<std::string> others;
  if (communicator != nullptr) {
    // From here on the manifest may name these files, whatever becomes of this process.
    if (!leads) folder.hand_over();
    others.resize(communicator->ranks());
    others[0] = shards[0].dump();
    others = communicator->swap_texts(others);
  }
  together(communicator, [&] {
    if (!leads) return;
    for (size_t rank = 1; rank < others.size(); ++rank) {
      const Json& shard = shards.emplace_back(Json::parse(others[rank]));
      for (const Json& segment : shard["segments"].items()) {
        folder.take_over(segment["file"].text());
        if (segment.has("keys")) folder.take_over(segment["keys"].text());
      }
      folder.take_over(shard["live"]["file"].text());
      if (!shard.has("spellings")) continue;
      for (const Json& run : shard["spellings"]["runs"].items())
        folder.take_over(run["file"].text());
    }
    folder.commit(content(folder).with("store", describe_store(store, shards)));
  });
}

}  // namespace

void save_store(Store& store, FileSystem& files, const std::string& folder, const std::string& kind,
                FunctionRef<Json(FolderWriter&)> content) {
  Communicator* communicator = store.communicator();
  // Another process may still be reading the folder.
  if (communicator != nullptr) communicator->barrier();
  std::unique_ptr<FolderWriter> writer;
  together(communicator, [&] {
    if (communicator == nullptr || communicator->rank() == 0)
      writer = std::make_unique<FolderWriter>(files, folder, kind);
  });
  together(communicator, [&] {
    if (writer) return;
    if (files.kind(folder) != PathKind::folder) {
      fail(ErrorKind::io, "cannot save to ", folder, ": the processes do not all see that folder");
    }
    writer = std::make_unique<FolderWriter>(files, folder);
  });
  // With no spill folder to link from, new segments are made in the saved folder itself.
  Disk& disk = store.context().disk;
  const bool direct = disk.spill_folder() == nullptr && !store.residence().any_on_disk();
  disk.divert_to(direct ? writer.get() : nullptr);
  try {
    commit_shards(store, *writer, content);
  } catch (...) {
    disk.divert_to(nullptr);
    for (Tiers* tiers : store.residence().tiers()) {
      if (direct) tiers->forget_disk();
    }
    throw;
  }
  disk.divert_to(nullptr);
  for (Tiers* tiers : store.residence().tiers()) {
    for (const auto& [serial, segment] : tiers->log().segments()) {
      segment->saved_path = writer->path(segment->name);
    }
  }
  // Any process may read the folder next, so the first must have unlocked it.
  writer.reset();
  if (communicator != nullptr) communicator->barrier();
}

}  // namespace embertide
