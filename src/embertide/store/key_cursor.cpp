#include "embertide/store/key_cursor.h"

#include <algorithm>

namespace embertide {

KeyCursor::KeyCursor(Table& table) : table_(table.number()) {
  RowPool& pool = table.pool();
  RowLog& log = table.tiers().log();
  std::map<uint64_t, RecordBits*> wanted;
  if (table.disk_index.size() > 0) {
    log.flush();
    for (const auto& [serial, segment] : log.segments()) {
      wanted[serial] = &sources_.emplace_back(Source{segment, segment->live}).wanted;
    }
  }
  for (size_t index = 1; index <= pool.slots(); ++index) {
    const auto slot = static_cast<Slot>(index);
    if (pool.header(slot).used == 0 || pool.header(slot).table != table_) continue;
    keys_.push_back(pool.header(slot).key);
    if (wanted.empty() || pool.home(slot) == nowhere) continue;
    const auto [segment, number] = log.address(pool.home(slot));
    wanted[segment->serial]->clear(number);
  }
}

Buffer<Key> KeyCursor::next(size_t count) {
  Buffer<Key> keys;
  while (keys.size() < count && (taken_ < keys_.size() || !sources_.empty())) {
    if (taken_ == keys_.size()) read_block();
    const size_t taking = std::min(count - keys.size(), keys_.size() - taken_);
    keys.append({keys_.data() + taken_, taking});
    taken_ += taking;
  }
  return keys;
}

void KeyCursor::read_block() {
  const auto& [segment, wanted] = sources_.front();
  keys_.truncate(0);
  taken_ = 0;
  segment->scan(block_, block_ + 1, wanted, [&](const std::byte* record, size_t) {
    const RowHeader header = RecordFormat::header(record);
    if (header.table == table_) keys_.push_back(header.key);
  });
  if (++block_ < segment->blocks()) return;
  block_ = 0;
  sources_.pop_front();
}

}  // namespace embertide
