#include "embertide/store/disk/segment.h"

#include <algorithm>
#include <atomic>

#include "embertide/base/error.h"

namespace embertide {
namespace {

constexpr size_t nominal_block_bytes = size_t{256} << 10;

uint64_t next_serial() {
  static std::atomic<uint64_t> serial{0};
  return serial++;
}

}  // namespace

RecordFormat::RecordFormat(size_t width)
    : bytes_(header_bytes + width * sizeof(float) + checksum_bytes),
      block_records_(std::max<size_t>(nominal_block_bytes / bytes_, 1)) {}

void RecordFormat::encode(const RowHeader& header, const void* values, size_t number,
                          std::byte* record) const {
  const size_t body = bytes_ - checksum_bytes;
  const uint64_t stamp = uint64_t{header.step} | uint64_t{header.table} << 40;
  std::memcpy(record, &header.key, 8);
  std::memcpy(record + 8, &stamp, 8);
  std::memcpy(record + header_bytes, values, body - header_bytes);
  const uint64_t sum = hash_bytes(record, body, number);
  std::memcpy(record + body, &sum, checksum_bytes);
}

bool RecordFormat::intact(const std::byte* record, size_t number) const {
  const size_t body = bytes_ - checksum_bytes;
  const uint64_t sum = hash_bytes(record, body, number);
  return std::memcmp(record + body, &sum, checksum_bytes) == 0;
}

RowHeader RecordFormat::header(const std::byte* record) {
  Key key = 0;
  uint64_t stamp = 0;
  std::memcpy(&key, record, 8);
  std::memcpy(&stamp, record + 8, 8);
  return {.key = key, .step = stamp & max_steps, .table = static_cast<uint16_t>(stamp >> 40)};
}

Segment::Segment(std::unique_ptr<File> opened, std::string file_name, size_t width)
    : file(std::move(opened)), name(std::move(file_name)), format(width), serial(next_serial()) {}

size_t Segment::records_in(size_t block) const {
  return std::min(format.block_records(), records - block * format.block_records());
}

size_t Segment::block_size(size_t block) const {
  return std::min(format.block_bytes(), format.file_bytes(records) - block_offset(block));
}

void Segment::check(const std::byte* record, size_t number) const {
  if (format.intact(record, number)) return;
  fail(ErrorKind::damaged, path(), " is damaged: the checksum of record ", number,
       " does not match");
}

void Segment::each_record(size_t block, const std::byte* bytes, const RecordBits& wanted,
                          FunctionRef<void(const std::byte*, size_t)> visit) const {
  const size_t first = block * format.block_records();
  const size_t count = records_in(block);
  for (size_t i = 0; i < count; ++i) {
    check(bytes + i * format.bytes(), first + i);
    if (wanted.test(first + i)) visit(bytes + i * format.bytes(), first + i);
  }
  if (std::any_of(bytes + count * format.bytes(), bytes + block_size(block),
                  [](std::byte padding) { return padding != std::byte{0}; })) {
    fail(ErrorKind::damaged, path(), " is damaged after record ", first + count - 1);
  }
}

void Segment::scan(const RecordBits& wanted,
                   FunctionRef<void(const std::byte*, size_t)> visit) const {
  scan(0, blocks(), wanted, visit);
}

void Segment::scan(size_t first_block, size_t end_block, const RecordBits& wanted,
                   FunctionRef<void(const std::byte*, size_t)> visit) const {
  const Memory bytes(format.block_bytes());
  for (size_t block = first_block; block < end_block; ++block) {
    file->read(block_offset(block), {bytes.bytes(), block_size(block)});
    each_record(block, bytes.bytes(), wanted, visit);
  }
}

}  // namespace embertide
