#include "embertide/store/disk/row_log.h"

#include <algorithm>

#include "embertide/base/error.h"
#include "embertide/store/disk/key_list.h"

namespace embertide {

size_t RowLog::segment_records() const {
  constexpr size_t most_bytes = size_t{256} << 20;
  const size_t wanted = std::min(live_ / 16, most_bytes / format_.bytes());
  return round_up(std::max<size_t>(wanted, 1), format_.block_records());
}

bool RowLog::keeps_heats_apart() const { return most_blocks() >= 2 * heat_count; }

Heat RowLog::heat(Location home) const {
  if (home == nowhere || !keeps_heats_apart()) return Heat::cold;
  return appended_ - address(home).segment->made_at < live_ / 4 ? Heat::hot : Heat::warm;
}

Location RowLog::append(const RowHeader& header, const void* values) {
  const Blanks blank = append_blanks(1, Heat::cold);
  format_.encode(header, values, blank.first, blank.records);
  return location(blank.segment, blank.first);
}

RowLog::Blanks RowLog::append_blanks(size_t most, Heat heat) {
  Stream& stream = streams_[static_cast<size_t>(heat)];
  if (stream.filling && stream.segment->records % format_.block_records() == 0)
    finish_block(stream);
  if (!stream.filling) start_block(stream);
  Segment& segment = *stream.segment;
  const size_t first = segment.records;
  const size_t in_block = first % format_.block_records();
  const size_t count = std::min(most, format_.block_records() - in_block);
  while (segment.pages.size() * page_records < first + count) add_page(segment);
  for (size_t number = first; number < first + count; ++number) segment.live.append(number);
  segment.records += count;
  segment.live_count += count;
  records_ += count;
  live_ += count;
  appended_ += count;
  return {segment, first, count, stream.filling->bytes() + in_block * format_.bytes()};
}

void RowLog::start_block(Stream& stream) {
  retire_blocks(keeps_heats_apart() ? most_blocks() - (heat_count - 1)
                                    : std::max<size_t>(most_blocks(), 1));
  if (stream.segment && stream.segment->records >= segment_records()) close(stream);
  if (!stream.segment) {
    stream.segment = disk_.create_segment(format_.width());
    stream.segment->open = true;
    stream.segment->made_at = appended_;
    segments_[stream.segment->serial] = stream.segment;
  }
  if (spares_.empty()) spares_.push_back(std::make_shared<Memory>(format_.block_bytes()));
  stream.filling = std::move(spares_.back());
  spares_.pop_back();
  ++stream.segment->buffered_blocks;
}

void RowLog::finish_block(Stream& stream) {
  const size_t index = stream.segment->blocks() - 1;
  const size_t used = stream.segment->records_in(index) * format_.bytes();
  std::byte* bytes = stream.filling->bytes();
  std::fill(bytes + used, bytes + format_.block_bytes(), std::byte{0});
  blocks_.push_back({stream.segment, index, stream.filling});
  stream.filling = nullptr;
  submit(blocks_.back());
}

void RowLog::close(Stream& stream) {
  if (stream.filling) finish_block(stream);
  const std::shared_ptr<Segment> full = std::exchange(stream.segment, nullptr);
  if (!full) return;
  full->open = false;
  if (full->live_count == 0) drop(*full);
}

void RowLog::submit(Block& block) {
  const size_t size = block.segment->block_size(block.index);
  const size_t count = block.segment->records_in(block.index);
  block.written = disk_.in_background(
      [segment = block.segment, bytes = block.bytes, index = block.index, size, count] {
        segment->file->write(segment->block_offset(index), {bytes->bytes(), size});
        if (File* list = segment->key_list.get()) {
          write_key_list(*list, *segment, index, bytes->bytes(), count);
        }
      });
  disk_.stats.bytes_written += size;
}

void RowLog::retire_blocks(size_t most_left) {
  while (!blocks_.empty()) {
    Block& block = blocks_.front();
    if (!block.written.valid()) submit(block);
    if (blocks_.size() <= most_left && !is_ready(block.written)) return;
    try {
      disk_.wait(block.written);
    } catch (const Error&) {
      // The cause may have gone since the write was made.
      submit(block);
      disk_.wait(block.written);
    }
    --block.segment->buffered_blocks;
    spares_.push_back(std::move(block.bytes));
    blocks_.pop_front();
  }
}

void RowLog::flush() {
  for (Stream& stream : streams_) close(stream);
  retire_blocks(0);
  spares_.clear();
}

const std::byte* RowLog::buffered(const RecordAddress& address) const {
  const Segment* segment = address.segment;
  if (segment->buffered_blocks == 0) return nullptr;
  const size_t index = address.number / format_.block_records();
  if (index + segment->buffered_blocks < segment->blocks()) return nullptr;
  const size_t offset = address.number % format_.block_records() * format_.bytes();
  for (const Block& block : blocks_) {
    if (block.segment.get() == segment && block.index == index)
      return block.bytes->bytes() + offset;
  }
  for (const Stream& stream : streams_) {
    if (stream.segment.get() == segment) return stream.filling->bytes() + offset;
  }
  return nullptr;
}

void RowLog::kill(Location location) {
  const auto [segment, number] = address(location);
  segment->live.clear(number);
  --live_;
  if (--segment->live_count == 0 && !segment->open) drop(*segment);
}

void RowLog::add_page(Segment& segment) {
  if (free_pages_.empty()) {
    if (pages_.size() * page_records == Location{1} << location_bits) {
      invalid("at most ", Location{1} << location_bits, " records of one size fit on disk");
    }
    free_pages_.push_back(static_cast<uint32_t>(pages_.size()));
    pages_.emplace_back();
  }
  pages_[free_pages_.back()] = {&segment, segment.pages.size() * page_records};
  wanted_.clear_page(free_pages_.back());
  segment.pages.push_back(free_pages_.back());
  free_pages_.pop_back();
}

void RowLog::adopt(const std::shared_ptr<Segment>& segment) {
  segments_[segment->serial] = segment;
  while (segment->pages.size() * page_records < segment->records) add_page(*segment);
  records_ += segment->records;
  live_ += segment->live_count;
}

void RowLog::drop(Segment& segment) {
  disk_.discard(segment);
  free_pages_.insert(free_pages_.end(), segment.pages.begin(), segment.pages.end());
  records_ -= segment.records;
  live_ -= segment.live_count;
  segments_.erase(uint64_t{segment.serial});
}

void RowLog::clear() {
  blocks_.clear();
  streams_ = {};
  while (!segments_.empty()) drop(*segments_.begin()->second);
}

}  // namespace embertide
