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

bool RowLog::is_complete(const Segment& segment) const {
  return &segment != open_.get() &&
         (blocks_.empty() || segment.serial < blocks_.front().segment->serial);
}

Location RowLog::append(const RowHeader& header, const void* values) {
  const Blanks blank = append_blanks(1);
  format_.encode(header, values, blank.first, blank.records);
  return location(blank.segment, blank.first);
}

RowLog::Blanks RowLog::append_blanks(size_t most) {
  if (filling_ && open_->records % format_.block_records() == 0) finish_block();
  if (!filling_) start_block();
  Segment& segment = *open_;
  const size_t first = segment.records;
  const size_t in_block = first % format_.block_records();
  const size_t count = std::min(most, format_.block_records() - in_block);
  while (segment.pages.size() * page_records < first + count) add_page(segment);
  for (size_t number = first; number < first + count; ++number) segment.live.append(number);
  segment.records += count;
  segment.live_count += count;
  records_ += count;
  live_ += count;
  return {segment, first, count, blocks_.back().bytes->bytes() + in_block * format_.bytes()};
}

void RowLog::start_block() {
  retire_blocks(std::max<size_t>(disk_.write_bytes() / format_.block_bytes(), 1));
  if (open_ && open_->records >= segment_records()) {
    const std::shared_ptr<Segment> full = std::exchange(open_, nullptr);
    if (full->live_count == 0) drop(*full);
  }
  if (!open_) {
    open_ = disk_.create_segment(format_.width());
    segments_[open_->serial] = open_;
  }
  if (!spare_) spare_ = std::make_shared<Memory>(format_.block_bytes());
  blocks_.push_back({open_, open_->records / format_.block_records(), std::move(spare_)});
  filling_ = true;
}

void RowLog::finish_block() {
  Block& block = blocks_.back();
  const size_t used = (open_->records - block.index * format_.block_records()) * format_.bytes();
  std::fill(block.bytes->bytes() + used, block.bytes->bytes() + format_.block_bytes(),
            std::byte{0});
  filling_ = false;
  submit(block);
}

void RowLog::submit(Block& block) {
  const size_t size = block.segment->block_size(block.index);
  const size_t most = format_.block_records();
  const size_t count = std::min(most, block.segment->records - block.index * most);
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
    spare_ = std::move(block.bytes);
    blocks_.pop_front();
  }
}

void RowLog::flush() {
  if (filling_) finish_block();
  if (const std::shared_ptr<Segment> last = std::exchange(open_, nullptr)) {
    if (last->live_count == 0) drop(*last);
  }
  retire_blocks(0);
}

const std::byte* RowLog::buffered(const RecordAddress& address) const {
  if (is_complete(*address.segment)) return nullptr;
  const size_t index = address.number / format_.block_records();
  for (const Block& block : blocks_) {
    if (block.segment.get() != address.segment || block.index != index) continue;
    return block.bytes->bytes() + address.number % format_.block_records() * format_.bytes();
  }
  return nullptr;
}

void RowLog::kill(Location location) {
  const auto [segment, number] = address(location);
  segment->live.clear(number);
  --live_;
  if (--segment->live_count == 0 && segment != open_.get()) drop(*segment);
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
  filling_ = false;
  open_ = nullptr;
  while (!segments_.empty()) drop(*segments_.begin()->second);
}

}  // namespace embertide
