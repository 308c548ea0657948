#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "embertide/store/disk/disk.h"
#include "embertide/store/disk/wanted_records.h"

namespace embertide {

// How likely a row is to be read back. Each kind goes to segments of its own, so that the records
// that are wanted together lie close.
enum class Heat : uint8_t {
  cold,  // it never came back, or outlived its segment
  warm,  // it came back
  hot,   // and soon after it was written
};
inline constexpr size_t heat_count = 3;

// The segments that hold rows of one size. Records are appended through buffers that a background
// thread writes. A buffer whose write failed is kept and tried again, so a full disk throws but
// loses nothing.
class RowLog {
 public:
  RowLog(Disk& disk, size_t width) : disk_(disk), format_(width) {}
  RowLog(const RowLog&) = delete;
  RowLog& operator=(const RowLog&) = delete;
  ~RowLog() { clear(); }

  const RecordFormat& format() const { return format_; }
  // By serial number, so the oldest comes first.
  const std::map<uint64_t, std::shared_ptr<Segment>>& segments() const { return segments_; }
  size_t records() const { return records_; }
  size_t live() const { return live_; }
  // The records after which a segment is closed. It grows with the data, to keep files few.
  size_t segment_records() const;
  // Whether all of a segment is in its file.
  static bool is_complete(const Segment& segment) {
    return !segment.open && segment.buffered_blocks == 0;
  }
  // Of a row in memory whose last record was at `home`.
  Heat heat(Location home) const;
  WantedRecords& wanted() { return wanted_; }
  // All locations are below this.
  size_t locations() const { return pages_.size() * page_records; }

  // If it throws, nothing was appended.
  Location append(const RowHeader& header, const void* values);
  // The same for 1 to `most` records, as many as one buffer has room for. The caller must encode
  // them all before its next call.
  struct Blanks {
    Segment& segment;
    size_t first;  // the number of the first
    size_t count;
    std::byte* records;
  };
  Blanks append_blanks(size_t most, Heat heat);
  // Marks a record as no longer its key's latest. A segment goes when its last record does.
  void kill(Location location);
  void prefetch(Location location) const {
    const auto [segment, number] = address(location);
    prefetch_line(&segment->live.words[number / 64]);
  }
  void prefetch_page(Location location) const { prefetch_line(&pages_[location / page_records]); }
  // Closes the open segments, and waits until everything is written.
  void flush();
  // Takes over a complete segment, with its liveness bits set.
  void adopt(const std::shared_ptr<Segment>& segment);
  void clear();

  RecordAddress address(Location location) const {
    const Page& page = pages_[location / page_records];
    return {page.segment, page.first + location % page_records};
  }
  static Location location(const Segment& segment, size_t number) {
    return Location{segment.pages[number / page_records]} * page_records + number % page_records;
  }
  // The record, if it is still in a buffer. Valid until the next append or flush.
  const std::byte* buffered(const RecordAddress& address) const;

 private:
  struct Page {
    Segment* segment = nullptr;
    size_t first = 0;
  };

  struct Block {
    std::shared_ptr<Segment> segment;
    size_t index = 0;
    std::shared_ptr<Memory> bytes;
    Outcome written;  // not valid after a failure
  };

  struct Stream {
    std::shared_ptr<Segment> segment;
    std::shared_ptr<Memory> filling;  // its last block, if that takes more records
  };

  size_t most_blocks() const { return disk_.write_bytes() / format_.block_bytes(); }
  // Each stream holds a buffer.
  bool keeps_heats_apart() const;
  void start_block(Stream& stream);
  void finish_block(Stream& stream);
  void close(Stream& stream);
  void submit(Block& block);
  void retire_blocks(size_t most_left);
  void add_page(Segment& segment);
  void drop(Segment& segment);

  Disk& disk_;
  RecordFormat format_;
  std::map<uint64_t, std::shared_ptr<Segment>> segments_;
  std::array<Stream, heat_count> streams_;
  std::deque<Block> blocks_;  // finished but not known to be written, oldest first
  std::vector<std::shared_ptr<Memory>> spares_;
  std::vector<Page> pages_ = {Page{}};  // page 0 holds `nowhere`
  std::vector<uint32_t> free_pages_;
  size_t records_ = 0;
  size_t live_ = 0;
  uint64_t appended_ = 0;
  WantedRecords wanted_;
};

}  // namespace embertide
