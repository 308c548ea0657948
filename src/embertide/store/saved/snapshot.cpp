#include "embertide/store/saved/snapshot.h"

#include <algorithm>
#include <bit>
#include <tuple>

#include "embertide/base/error.h"
#include "embertide/store/disk/key_list.h"
#include "embertide/store/saved/restorer.h"

namespace embertide {
namespace {

using Segments = std::vector<std::shared_ptr<Segment>>;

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
