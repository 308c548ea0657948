#include "embertide/store/disk/compactor.h"

#include <algorithm>

namespace embertide {

// An upper bound, since it is not known which of the rows that have expired are on disk.
size_t Compactor::unexpired_records() const {
  size_t expired = 0;
  for (const Table* table : context_.tables) {
    if (table == nullptr || &table->tiers() != &tiers_ || !table->ages.limited()) continue;
    expired += table->index.size() + table->disk_index.size() - table->size();
  }
  return std::min(tiers_.log().live(), tiers_.keys() - expired);
}

// Segments that are still being written cannot be compacted, so they do not count.
bool Compactor::exceeds(size_t percent) const {
  const RowLog& log = tiers_.log();
  size_t records = log.records();
  for (const auto& [serial, segment] : log.segments()) {
    if (!RowLog::is_complete(*segment)) records -= segment->records;
  }
  return records > 0 && records * 100 > unexpired_records() * percent;
}

bool Compactor::choose_victim() {
  const RowLog& log = tiers_.log();
  // Every save closes a segment, however small.
  const bool crowded = log.segments().size() > 64 + 4 * log.live() / log.segment_records();
  const bool wasteful = exceeds(start_percent);
  if (!crowded && !wasteful) return false;
  const auto cost = [wasteful](const Segment& segment) {
    return static_cast<double>(segment.live_count) /
           static_cast<double>(wasteful ? segment.records : 1);
  };
  for (const auto& [serial, segment] : log.segments()) {
    if (RowLog::is_complete(*segment) && (!victim_ || cost(*segment) < cost(*victim_))) {
      victim_ = segment;
    }
  }
  // If few records are dead, the waste is expired ones, and the oldest segment has most of those.
  if (wasteful && cost(*victim_) > 0.75) {
    const auto complete = [](const auto& entry) { return RowLog::is_complete(*entry.second); };
    victim_ = std::ranges::find_if(log.segments(), complete)->second;
  }
  next_block_ = 0;
  return victim_ != nullptr;
}

void Compactor::work(size_t wait_percent) {
  try {
    while (victim_ || choose_victim()) {
      if (victim_->live_count == 0) {
        victim_ = nullptr;
        reads_.clear();
        continue;
      }
      start_reads();
      const bool must_wait = wait_percent == start_percent || exceeds(wait_percent);
      if (!must_wait && !is_ready(reads_.front().done)) return;
      take_block();
    }
  } catch (...) {
    victim_ = nullptr;
    reads_.clear();
    throw;
  }
}

void Compactor::start_reads() {
  const size_t block_bytes = victim_->format.block_bytes();
  const size_t window = std::max<size_t>(context_.disk.compaction_bytes() / block_bytes, 1);
  for (; reads_.size() < window && next_block_ < victim_->blocks(); ++next_block_) {
    auto bytes = spare_ ? std::move(spare_) : std::make_shared<Memory>(block_bytes);
    const auto read = [segment = victim_, bytes, block = next_block_,
                       size = victim_->block_size(next_block_)] {
      segment->file->read(segment->block_offset(block), {bytes->bytes(), size});
    };
    reads_.push_back({next_block_, bytes, context_.disk.in_background(read)});
  }
}

void Compactor::take_block() {
  Read read = std::move(reads_.front());
  reads_.pop_front();
  context_.disk.wait(read.done);
  std::vector<std::pair<const std::byte*, size_t>> live;
  victim_->each_record(read.block, read.bytes->bytes(), victim_->live,
                       [&](const std::byte* record, size_t number) {
                         const RowHeader header = RecordFormat::header(record);
                         context_.tables[header.table]->index.prefetch(header.key);
                         context_.tables[header.table]->disk_index.prefetch(header.key);
                         live.emplace_back(record, number);
                       });
  for (const auto& [record, number] : live) move_record(record, number);
  spare_ = std::move(read.bytes);
}

void Compactor::move_record(const std::byte* record, size_t number) {
  const RowHeader header = RecordFormat::header(record);
  Table& table = *context_.tables[header.table];
  if (const Slot slot = table.index.find(header.key); slot != no_row) {
    tiers_.disown_record(slot);
    return;
  }
  const Location location = RowLog::location(*victim_, number);
  if (context_.expired(header)) {
    --tiers_.disk_keys;
  } else {
    RowLog& log = tiers_.log();
    const Location moved = log.append(header, RecordFormat::values(record));
    table.disk_index.insert(header.key, moved);
    if (log.wanted().take(location)) {
      log.wanted().cover(log.locations());
      log.wanted().add({&moved, 1});
    }
  }
  table.disk_index.erase(header.key, location);
  tiers_.log().kill(location);
}

}  // namespace embertide
