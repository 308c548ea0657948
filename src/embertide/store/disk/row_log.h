#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "embertide/store/disk/disk.h"

namespace embertide {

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
  bool is_complete(const Segment& segment) const;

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
  Blanks append_blanks(size_t most);
  // Marks a record as no longer its key's latest. A segment goes when its last record does.
  void kill(Location location);
  void prefetch(Location location) const {
    const auto [segment, number] = address(location);
    prefetch_line(&segment->live.words[number / 64]);
  }
  // Closes the open segment, and waits until everything is written.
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
  // Locations are handed to segments in pages, and used again once those have gone.
  static constexpr size_t page_records = 1024;

  struct Page {
    Segment* segment = nullptr;
    size_t first = 0;
  };

  struct Block {
    std::shared_ptr<Segment> segment;
    size_t index = 0;
    std::shared_ptr<Memory> bytes;
    Outcome written;  // not valid while it is being filled, or after a failure
  };

  void start_block();
  void finish_block();
  void submit(Block& block);
  void retire_blocks(size_t most_left);
  void add_page(Segment& segment);
  void drop(Segment& segment);

  Disk& disk_;
  RecordFormat format_;
  std::map<uint64_t, std::shared_ptr<Segment>> segments_;
  std::shared_ptr<Segment> open_;
  std::deque<Block> blocks_;  // not known to be written, oldest first
  bool filling_ = false;      // whether the last of them takes more records
  std::shared_ptr<Memory> spare_;
  std::vector<Page> pages_ = {Page{}};  // page 0 holds `nowhere`
  std::vector<uint32_t> free_pages_;
  size_t records_ = 0;
  size_t live_ = 0;
};

}  // namespace embertide
