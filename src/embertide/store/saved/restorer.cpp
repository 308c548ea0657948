#include "embertide/store/saved/restorer.h"

#include <bit>

#include "embertide/base/error.h"
#include "embertide/base/run_ahead.h"
#include "embertide/store/disk/key_list.h"

namespace embertide {
namespace {

constexpr size_t indexed_at_once = 16384;
constexpr size_t entries_ahead = 12;
constexpr uint64_t place_mask = (uint64_t{1} << 48) - 1;

}  // namespace

Restorer::Restorer(Store& store)
    : store_(store),
      waiting_(std::min<size_t>(std::bit_ceil(2 * store.threads().threads()), shard_count)) {}

Table* Restorer::take(const Segment& segment, const RowHeader& header, size_t number) {
  const TableList& tables = store_.context().tables;
  Table* table = header.table < tables.size() ? tables[header.table] : nullptr;
  if (table == nullptr || table->pool().width() != segment.format.width() ||
      header.step > store_.steps()) {
    fail(ErrorKind::damaged, segment.saved_path, " does not belong to its manifest");
  }
  const bool foreign = store_.communicator() != nullptr && !store_.communicator()->owns(header.key);
  if (foreign || store_.context().expired(header)) {
    table->tiers().log().kill(RowLog::location(segment, number));
    return nullptr;
  }
  table->ages.add(header.step, store_.steps());
  return table;
}

bool Restorer::queue(const RowHeader& header, uint64_t place) {
  waiting_[shard_of(header.key) & (waiting_.size() - 1)].push_back(
      {header.key, place & place_mask, header.table});
  return ++waiting_count_ == indexed_at_once;
}

// The indexes are far larger than any cache, so threads share the waiting.
template <bool in_memory>
void Restorer::index_waiting() {
  const TableList& tables = store_.context().tables;
  ThreadPool& threads = store_.threads().for_items(4 * std::exchange(waiting_count_, 0));
  threads.run(waiting_.size(), [&](size_t group) {
    const std::span<const Entry> entries = waiting_[group];
    const auto ask = [&](size_t i) {
      const Table& table = *tables[entries[i].table];
      in_memory ? table.index.prefetch(entries[i].key) : table.disk_index.prefetch(entries[i].key);
    };
    run_ahead(entries.size(), entries_ahead, ask, [&](size_t i) {
      Table& table = *tables[entries[i].table];
      if constexpr (in_memory) {
        const auto slot = static_cast<Slot>(entries[i].place);
        table.link(slot, table.pool().header(slot));
      } else {
        table.disk_index.insert(entries[i].key, entries[i].place);
      }
    });
    waiting_[group].clear();
  });
}

void Restorer::into_memory(const Segment& segment) {
  // The next save would pass a damaged list on.
  if (segment.key_list) scan_key_list(segment, [](const RowHeader&, size_t) {});
  RowPool& pool = store_.residence().tiers_of_width(segment.format.width()).pool();
  std::vector<Slot> slots;
  size_t taken = 0;
  size_t left = segment.live_count;
  segment.scan(segment.live, [&](const std::byte* record, size_t number) {
    RowHeader header = RecordFormat::header(record);
    --left;
    if (take(segment, header, number) == nullptr) return;
    if (taken == slots.size()) {
      // Threads share the clearing of many slots' pages. The budget has this much to spare.
      slots.resize(std::min(left, pool.used() / 64) + 1);
      pool.allocate(slots.size(), slots.data(), store_.threads());
      taken = 0;
    }
    const Slot slot = slots[taken++];
    std::memcpy(pool.row(slot), RecordFormat::values(record), pool.width() * sizeof(float));
    pool.set_home(slot, RowLog::location(segment, number));
    header.clean = 1;
    pool.header(slot) = header;
    if (queue(header, slot)) index_waiting<true>();
  });
  index_waiting<true>();
  for (const Slot slot : std::span(slots).subspan(taken)) pool.release(slot);
}

void Restorer::on_disk(const Segment& segment) {
  scan_headers(segment, [&](const RowHeader& header, size_t number) {
    Table* table = take(segment, header, number);
    if (table == nullptr) return;
    ++table->tiers().disk_keys;
    if (queue(header, RowLog::location(segment, number))) index_waiting<false>();
  });
  index_waiting<false>();
}

}  // namespace embertide
