#include "embertide/store/saved/snapshot.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <tuple>

#include "embertide/base/error.h"
#include "embertide/store/disk/key_list.h"
#include "embertide/store/saved/restorer.h"

namespace embertide {
namespace {

using Segments = std::vector<std::shared_ptr<Segment>>;

constexpr std::array key_counts = {"keys", "counted_keys", "keys_in_memory"};

Json count_keys(const Table& table) {
  return Json::object({{"keys", table.size()},
                       {"counted_keys", table.counts != nullptr ? table.counts->size() : 0},
                       {"keys_in_memory", std::min(table.index.size(), table.size())}});
}

Json describe_store(Store& store, const std::vector<Json>& shards) {
  std::vector<Json> tables;
  for (const Table* table : store.tables()) {
    const auto record_bytes = static_cast<uint64_t>(table->tiers().log().format().bytes());
    tables.push_back(Json::object({{"settings", table->settings().json},
                                   {"clock", table->clock},
                                   {"record_bytes", record_bytes}}));
    if (table->decay.begun()) tables.back() = tables.back().with("decay", table->decay.json());
  }
  std::vector<std::array<uint64_t, key_counts.size()>> totals(tables.size());
  for (const Json& shard : shards) {
    const std::vector<Json> counts = shard["tables"].items();
    if (counts.size() != tables.size()) invalid("the processes have different numbers of tables");
    for (size_t i = 0; i < tables.size() * key_counts.size(); ++i) {
      const auto [table, kind] = std::pair(i / key_counts.size(), i % key_counts.size());
      totals[table][kind] += counts[table][key_counts[kind]].integer();
      if (&shard == &shards.back()) {
        tables[table] = tables[table].with(key_counts[kind], totals[table][kind]);
      }
    }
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

Segments open_segments(const FolderReader& folder, const Json& saved) {
  Segments segments;
  std::vector<std::span<std::byte>> live_bits;
  for (const Json& entry : saved["segments"].items()) {
    const size_t width = entry["width"].integer(1, 3 * TableSettings::max_dim);
    const size_t records = entry["records"].integer(1, max_segment_records);
    std::unique_ptr<File> file =
        folder.open(entry["file"], RecordFormat(width).file_bytes(records), Caching::direct);
    Segment& segment = *segments.emplace_back(
        std::make_shared<Segment>(std::move(file), entry["file"].text(), width));
    segment.records = records;
    segment.saved_path = folder.path(entry["file"]);
    segment.synced = true;
    if (entry.has("keys")) {
      segment.key_list =
          folder.open(entry["keys"], key_list_bytes(segment.format, records), Caching::direct);
    }
    segment.live.words.resize(ceil_div(records, 64));
    live_bits.push_back(std::as_writable_bytes(std::span(segment.live.words)));
  }
  folder.read_blob(saved["live"], live_bits);
  for (const auto& segment : segments) {
    for (const uint64_t word : segment->live.words) {
      segment->live_count += static_cast<size_t>(std::popcount(word));
    }
  }
  return segments;
}

// Rows that stay on disk are read from the disk that the user chose, not from the saved folder's.
void move_to_spill_folder(Disk& disk, std::shared_ptr<Segment>& segment) {
  const SpillFolder* spill = disk.spill_folder();
  FileSystem& files = disk.files();
  if (spill == nullptr ||
      files.volume(spill->path()).device == files.volume(segment->saved_path).device) {
    return;
  }
  const std::shared_ptr<Segment> scratch = disk.create_segment(segment->format.width());
  try {
    copy_blocks(*segment->file, *scratch->file);
    if (scratch->key_list && segment->key_list) {
      copy_blocks(*segment->key_list, *scratch->key_list);
    } else if (scratch->key_list) {
      rebuild_key_list(*scratch->key_list, *segment);
    }
  } catch (...) {
    disk.discard(*scratch);
    throw;
  }
  // It keeps its name, so that a save beside the original links that instead of copying it back.
  auto moved = std::make_shared<Segment>(files.open(scratch->scratch_path, Caching::direct),
                                         segment->name, segment->format.width());
  moved->key_list = std::move(scratch->key_list);
  moved->records = segment->records;
  moved->live_count = segment->live_count;
  moved->live = std::move(segment->live);
  moved->scratch_path = scratch->scratch_path;
  moved->saved_path = segment->saved_path;
  segment = std::move(moved);
}

// Adds the saved tables, and returns whether all of their rows fit in memory. The store will take
// one in `share` of the keys that `counts` gives for each.
bool restore_tables(Store& store, const std::vector<Json>& saved, const std::vector<Json>& counts,
                    size_t share) {
  std::vector<std::pair<Table*, size_t>> sizes;
  for (size_t i = 0; i < saved.size() && i < counts.size(); ++i) {
    Table& table = store.add_table(saved[i]["settings"]);
    table.clock = saved[i]["clock"].integer();
    table.decay = saved_decay(saved[i]);
    sizes.emplace_back(&table, counts[i]["keys"].integer() / share);
    if (table.counts == nullptr) continue;
    sizes.emplace_back(table.counts, counts[i]["counted_keys"].integer() / share);
  }
  const std::span<Tiers* const> tiers = store.residence().tiers();
  std::vector<size_t> keys(tiers.size());
  size_t total = 0;
  for (const auto& [table, size] : sizes) {
    keys[store.residence().place_of(*table)] += size;
    total += size;
  }
  for (Tiers* each : tiers) each->pool().keep_homes();
  if (store.budget().holds(store.context(), tiers, keys)) return true;
  store.budget().fit(store.context(), tiers, std::vector<size_t>(tiers.size()), total);
  for (Tiers* each : tiers) each->start_spilling();
  for (const auto& [table, size] : sizes) table->disk_index.reserve(size);
  return false;
}

}  // namespace

// Any process may hold any run, so they are dealt out.
void restore_spellings(Store& store, const FolderReader& folder) {
  const auto keeps = [](const Json& shard) { return shard.has("spellings"); };
  if (std::ranges::none_of(folder.content()["store"]["shards"].items(), keeps)) return;
  const DiskOptions& place = store.context().disk.options();
  const SpellingRuns all = saved_spellings(folder);
  SpellingRuns own;
  for (size_t i = place.rank; i < all.size(); i += place.ranks) own.push_back(all[i]);
  store.keep_spellings(std::move(own));
}

RowDecay saved_decay(const Json& table) { return RowDecay(table.get("decay", Json::array({}))); }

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

std::shared_ptr<Store> read_store(const FolderReader& folder, StoreOptions options) {
  return read_store(folder, std::move(options), folder.content()["store"]);
}

std::shared_ptr<Store> read_store(const FolderReader& folder, StoreOptions options,
                                  const Json& saved) {
  options.seed = saved["seed"].integer();
  auto store = std::make_shared<Store>(options);
  store->context().steps = saved["steps"].integer(0, max_steps);
  restore_spellings(*store, folder);
  std::vector<Json> shards = saved["shards"].items();
  const size_t ranks = options.communicator ? options.communicator->ranks() : 1;
  const bool alike = shards.size() == ranks;
  if (alike && ranks > 1) shards = {shards[options.communicator->rank()]};
  const bool into_memory =
      restore_tables(*store, saved["tables"].items(), (alike ? shards[0] : saved)["tables"].items(),
                     alike ? 1 : ranks);
  Restorer restorer(*store);
  for (const Json& shard : shards) {
    for (std::shared_ptr<Segment>& segment : open_segments(folder, shard)) {
      if (!into_memory) move_to_spill_folder(store->context().disk, segment);
      store->residence().tiers_of_width(segment->format.width()).log().adopt(segment);
      into_memory ? restorer.into_memory(*segment) : restorer.on_disk(*segment);
    }
  }
  return store;
}

void scan_records(const FolderReader& folder,
                  FunctionRef<void(const RowHeader&, const float*)> visit) {
  const Json saved = folder.content()["store"];
  const uint64_t steps = saved["steps"].integer();
  std::vector<TableSettings> tables;
  for (const Json& table : saved["tables"].items()) tables.emplace_back(table["settings"]);
  for (const Json& shard : saved["shards"].items()) {
    for (const auto& segment : open_segments(folder, shard)) {
      segment->scan(segment->live, [&](const std::byte* record, size_t) {
        const RowHeader header = RecordFormat::header(record);
        const size_t number = header.table / 2;
        if (number >= tables.size() || header.step > steps ||
            (header.table % 2 == 1 ? 1 : tables[number].row_width()) != segment->format.width()) {
          fail(ErrorKind::damaged, segment->saved_path, " does not belong to its manifest");
        }
        const uint64_t life = tables[number].expire_after;
        if (life != 0 && steps - header.step >= life) return;
        visit(header, reinterpret_cast<const float*>(RecordFormat::values(record)));
      });
    }
  }
}

void scan_rows(const FolderReader& folder, const std::vector<std::string>& names,
               FunctionRef<void(size_t, Key, std::span<const float>)> visit) {
  std::vector<std::tuple<TableSettings, RowDecay, size_t>> tables;
  for (const Json& table : folder.content()["store"]["tables"].items()) {
    const TableSettings settings(table["settings"]);
    tables.emplace_back(settings, saved_decay(table),
                        std::ranges::find(names, settings.name) - names.begin());
  }
  std::vector<float> weights;
  scan_records(folder, [&](const RowHeader& header, const float* row) {
    const auto& [settings, decay, place] = tables[header.table / 2];
    if (header.table % 2 == 1 || place == names.size()) return;
    weights.resize(settings.dim);
    settings.layout.read(row, weights);
    const float kept = decay.kept_since(header.step);
    for (float& weight : weights) weight *= kept;
    visit(place, header.key, weights);
  });
}

void verify_store(const FolderReader& folder) {
  verify_spellings(folder);
  for (const Json& shard : folder.content()["store"]["shards"].items()) {
    for (const auto& segment : open_segments(folder, shard)) {
      segment->scan(segment->live, [](const std::byte*, size_t) {});
      if (segment->key_list) scan_key_list(*segment, [](const RowHeader&, size_t) {});
    }
  }
}

}  // namespace embertide
