#include "embertide/store/snapshot.h"

#include <algorithm>

#include "embertide/base/error.h"
#include "embertide/store/record.h"

namespace embertide {
namespace {

constexpr size_t segment_bytes = size_t{64} << 20;
constexpr size_t block_bytes = size_t{1} << 20;

// Writes the used rows from `slot` on, until the segment is full.
Json write_segment(RowPool& pool, size_t& slot, FolderWriter& folder) {
  const RecordFormat format(pool.width());
  const std::string name = unique_file_name("seg");
  const std::unique_ptr<File> file = folder.create(name);
  Buffer<std::byte> block;
  uint64_t records = 0;
  while (slot < pool.slots() && records * format.bytes() < segment_bytes) {
    const uint64_t offset = records * format.bytes();
    for (block.clear(); slot < pool.slots() && block.size() < block_bytes; ++slot) {
      const auto at = static_cast<Slot>(slot);
      if (pool.header(at).used == 0) continue;
      format.encode(pool.header(at), pool.row(at), records++, block.extend(format.bytes()));
    }
    file->write(offset, block);
  }
  file->sync();
  return Json::object({{"file", name}, {"width", pool.width()}, {"records", records}});
}

bool restore_row(Store& store, const std::byte* record, size_t width) {
  const RowHeader header = RecordFormat::header(record);
  if (header.table >= store.tables().size()) return false;
  Table& table = *store.tables()[header.table];
  if (table.pool().width() != width || table.index().find(header.key) != no_row) return false;
  Slot slot = no_row;
  table.pool().allocate(1, &slot, store.threads());
  RecordFormat(width).copy_values(record, table.pool().row(slot));
  table.insert(header.key, slot, header.step);
  return true;
}

void read_segment(const FolderReader& folder, const Json& entry, Store& store) {
  const size_t width = entry["width"].integer(1, 3 * TableSettings::max_dim);
  const uint64_t records = entry["records"].integer(0, UINT32_MAX);
  const RecordFormat format(width);
  const std::unique_ptr<File> file = folder.open(entry["file"], records * format.bytes());
  const size_t per_block = ceil_div(block_bytes, format.bytes());
  Buffer<std::byte> block;
  for (uint64_t number = 0; number < records; ++number) {
    if (number % per_block == 0) {
      block.resize(std::min(per_block, records - number) * format.bytes());
      file->read(number * format.bytes(), block);
    }
    const std::byte* record = &block[number % per_block * format.bytes()];
    if (!format.intact(record, number) || !restore_row(store, record, width)) {
      fail(ErrorKind::damaged, folder.path(entry["file"]), " is damaged at record ", number);
    }
  }
}

}  // namespace

Json write_store(Store& store, FolderWriter& folder) {
  std::vector<Json> tables;
  for (const auto& table : store.tables()) {
    tables.push_back(Json::object({{"settings", table->settings().json},
                                   {"clock", table->clock()},
                                   {"keys", table->size()}}));
  }
  std::vector<Json> segments;
  for (const auto& pool : store.pools()) {
    for (size_t slot = 1; slot < pool->slots();) {
      segments.push_back(write_segment(*pool, slot, folder));
    }
  }
  return Json::object({{"seed", store.seed()},
                       {"steps", store.steps()},
                       {"tables", Json::array(tables)},
                       {"segments", Json::array(segments)}});
}

std::shared_ptr<Store> read_store(const FolderReader& folder, StoreOptions options) {
  const Json saved = folder.content()["store"];
  options.seed = saved["seed"].integer();
  auto store = std::make_shared<Store>(options);
  store->set_steps(saved["steps"].integer(0, max_steps));
  for (const Json& table : saved["tables"].items()) {
    store->add_table(table["settings"]).set_clock(table["clock"].integer());
  }
  for (const Json& segment : saved["segments"].items()) read_segment(folder, segment, *store);
  return store;
}

}  // namespace embertide
