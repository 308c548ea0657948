#include "embertide/store/saved/restorer.h"

#include <bit>

#include "embertide/base/error.h"
#include "embertide/store/disk/key_list.h"

namespace embertide {
namespace {

constexpr size_t indexed_at_once = 16384;
constexpr size_t entries_ahead = 12;

}  // namespace

Restorer::Restorer(Store& store)
    : store_(store),
      waiting_(std::min<size_t>(std::bit_ceil(2 * store.threads().threads()), shard_count)) {}

Table* Restorer::admit(const Segment& segment, const RowHeader& header, size_t number) {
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

void Restorer::into_memory(const Segment& segment) {
  // The next save would pass a damaged list on.
  if (segment.key_list) scan_key_list(segment, [](const RowHeader&, size_t) {});
  segment.scan(segment.live, [&](const std::byte* record, size_t number) {
    RowHeader header = RecordFormat::header(record);
    Table* table = admit(segment, header, number);
    if (table == nullptr) return;
    RowPool& pool = table->pool();
    Slot slot = no_row;
    pool.allocate(1, &slot, store_.threads());
    std::memcpy(pool.row(slot), RecordFormat::values(record), pool.width() * sizeof(float));
    pool.set_home(slot, RowLog::location(segment, number));
    header.clean = 1;
    table->link(slot, header);
  });
}

void Restorer::on_disk(const Segment& segment) {
  const auto add = [&](const RowHeader& header, size_t number) {
    Table* table = admit(segment, header, number);
    if (table == nullptr) return;
    waiting_[shard_of(header.key) & (waiting_.size() - 1)].push_back(
        {header.key, RowLog::location(segment, number), header.table});
    ++table->tiers().disk_keys;
    if (++waiting_count_ == indexed_at_once) index_waiting();
  };
  if (segment.key_list) {
    scan_key_list(segment, add);
  } else {
    segment.scan(segment.live, [&](const std::byte* record, size_t number) {
      add(RecordFormat::header(record), number);
    });
  }
  index_waiting();
}

// The indexes are far larger than any cache, so threads share the waiting.
void Restorer::index_waiting() {
  const TableList& tables = store_.context().tables;
  ThreadPool& threads = store_.threads().for_items(4 * std::exchange(waiting_count_, 0));
  threads.run(waiting_.size(), [&](size_t group) {
    const std::span<const Entry> entries = waiting_[group];
    for (size_t i = 0; i < entries.size(); ++i) {
      if (i + entries_ahead < entries.size()) {
        const Entry& coming = entries[i + entries_ahead];
        tables[coming.table]->disk_index.prefetch(coming.key);
      }
      tables[entries[i].table]->disk_index.insert(entries[i].key, entries[i].location);
    }
    waiting_[group].clear();
  });
}

}  // namespace embertide
