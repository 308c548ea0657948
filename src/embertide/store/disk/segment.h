#pragma once

// Segment files, whose layout docs/formats.md gives.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "embertide/base/file_system.h"
#include "embertide/base/function_ref.h"
#include "embertide/store/memory/row_pool.h"

namespace embertide {

class RecordFormat {
 public:
  explicit RecordFormat(size_t width);

  size_t width() const { return (bytes_ - header_bytes - checksum_bytes) / sizeof(float); }
  size_t bytes() const { return bytes_; }
  size_t block_records() const { return block_records_; }
  size_t block_bytes() const { return round_up(block_records_ * bytes_, disk_block); }
  uint64_t offset(size_t number) const {
    return number / block_records_ * block_bytes() + number % block_records_ * bytes_;
  }
  uint64_t file_bytes(size_t records) const { return round_up(offset(records), disk_block); }

  void encode(const RowHeader& header, const void* values, size_t number, std::byte* record) const;
  bool intact(const std::byte* record, size_t number) const;
  static RowHeader header(const std::byte* record);
  static const std::byte* values(const std::byte* record) { return record + header_bytes; }

 private:
  static constexpr size_t header_bytes = 16;
  static constexpr size_t checksum_bytes = 4;

  size_t bytes_;
  size_t block_records_;
};

// One bit for each record of a segment.
class RecordBits {
 public:
  bool test(size_t number) const { return (words[number / 64] >> number % 64 & 1) != 0; }
  void clear(size_t number) { words[number / 64] &= ~(uint64_t{1} << number % 64); }
  // Sets the bit after the last one.
  void append(size_t number) {
    if (number % 64 == 0) words.push_back(0);
    words.back() |= uint64_t{1} << number % 64;
  }

  std::vector<uint64_t> words;
};

// A file of records that is appended to and then never changed. Its file, name and format may be
// used from any thread; the rest belongs to its RowLog.
struct Segment {
  Segment(std::unique_ptr<File> opened, std::string file_name, size_t width);

  // For messages.
  const std::string& path() const { return scratch_path.empty() ? saved_path : scratch_path; }
  size_t blocks() const { return ceil_div(records, format.block_records()); }
  size_t records_in(size_t block) const;
  // A block's place in the file. The last may be short.
  uint64_t block_offset(size_t block) const { return block * format.block_bytes(); }
  size_t block_size(size_t block) const;

  // Throws unless this is record `number`, undamaged.
  void check(const std::byte* record, size_t number) const;
  // Checks a block's bytes, and calls `visit` with each record that is `wanted`, and its number.
  void each_record(size_t block, const std::byte* bytes, const RecordBits& wanted,
                   FunctionRef<void(const std::byte*, size_t)> visit) const;
  // The same for the whole file, or for a range of blocks, which it reads.
  void scan(const RecordBits& wanted, FunctionRef<void(const std::byte*, size_t)> visit) const;
  void scan(size_t first_block, size_t end_block, const RecordBits& wanted,
            FunctionRef<void(const std::byte*, size_t)> visit) const;

  const std::unique_ptr<File> file;
  const std::string name;
  const RecordFormat format;
  const uint64_t serial;           // larger for later segments
  std::unique_ptr<File> key_list;  // if it has one; the thread that writes a block uses it

  size_t records = 0;
  size_t live_count = 0;
  RecordBits live;  // the records that are some key's latest
  std::vector<uint32_t> pages;
  std::string scratch_path;  // if the store owns a name for the file
  std::string saved_path;    // the latest saved folder's name for it, if any
  bool synced = false;
  bool open = false;           // whether it takes more records
  size_t buffered_blocks = 0;  // the last ones, which are not known to be in the file
  uint64_t made_at = 0;        // how many records its log had appended by then
};

struct RecordAddress {
  Segment* segment = nullptr;
  size_t number = 0;

  // No other record of this process ever has the same one.
  uint64_t id() const { return segment->serial << 24 | number; }
};

inline constexpr size_t max_segment_records = size_t{1} << 24;

}  // namespace embertide
