#include "embertide/store/disk/key_list.h"

#include <algorithm>

#include "embertide/base/error.h"

namespace embertide {
namespace {

constexpr size_t listed_bytes = 16;  // of each record
constexpr size_t list_sum_bytes = 8;
constexpr size_t list_read_bytes = size_t{512} << 10;

size_t part_bytes(size_t records) {
  return round_up(records * listed_bytes + list_sum_bytes, disk_block);
}

// The seed ties a part to its place and to its segment.
uint64_t part_checksum(const Segment& segment, size_t block, const std::byte* part, size_t count) {
  return hash_bytes(part, part_bytes(count) - list_sum_bytes, hash_text(segment.name) + block);
}

void check_part(const Segment& segment, size_t block, const std::byte* part, size_t count) {
  const uint64_t sum = part_checksum(segment, block, part, count);
  if (std::memcmp(part + part_bytes(count) - list_sum_bytes, &sum, list_sum_bytes) == 0) return;
  fail(ErrorKind::damaged, key_list_of(segment.path()), " is damaged: the checksum of part ", block,
       " does not match");
}

}  // namespace

bool needs_key_list(const RecordFormat& format) { return format.bytes() >= 4 * listed_bytes; }

std::string key_list_of(const std::string& segment) {
  return segment.empty() ? "" : segment.substr(0, segment.rfind('.')) + ".blob";
}

uint64_t key_list_bytes(const RecordFormat& format, size_t records) {
  const size_t most = format.block_records();
  return records / most * part_bytes(most) + (records % most == 0 ? 0 : part_bytes(records % most));
}

void write_key_list(File& list, const Segment& segment, size_t block, const std::byte* records,
                    size_t count) {
  const size_t size = part_bytes(count);
  const Memory part(size);
  for (size_t i = 0; i < count; ++i) {
    std::memcpy(part.bytes() + i * listed_bytes, records + i * segment.format.bytes(),
                listed_bytes);
  }
  std::fill(part.bytes() + count * listed_bytes, part.bytes() + size, std::byte{0});
  const uint64_t sum = part_checksum(segment, block, part.bytes(), count);
  std::memcpy(part.bytes() + size - list_sum_bytes, &sum, list_sum_bytes);
  list.write(block * part_bytes(segment.format.block_records()), {part.bytes(), size});
}

void rebuild_key_list(File& list, const Segment& segment) {
  const Memory bytes(segment.format.block_bytes());
  for (size_t block = 0; block < segment.blocks(); ++block) {
    segment.file->read(segment.block_offset(block), {bytes.bytes(), segment.block_size(block)});
    segment.each_record(block, bytes.bytes(), segment.live, [](const std::byte*, size_t) {});
    write_key_list(list, segment, block, bytes.bytes(), segment.records_in(block));
  }
}

void scan_key_list(const Segment& segment, FunctionRef<void(const RowHeader&, size_t)> visit) {
  const size_t stride = part_bytes(segment.format.block_records());
  const size_t at_once = std::max<size_t>(list_read_bytes / stride, 1);
  const uint64_t size = key_list_bytes(segment.format, segment.records);
  const Memory bytes(at_once * stride);
  for (size_t block = 0; block < segment.blocks(); ++block) {
    if (const uint64_t offset = block * stride; block % at_once == 0) {
      segment.key_list->read(offset, {bytes.bytes(), std::min(at_once * stride, size - offset)});
    }
    const std::byte* part = bytes.bytes() + block % at_once * stride;
    const size_t count = segment.records_in(block);
    check_part(segment, block, part, count);
    for (size_t i = 0, first = block * segment.format.block_records(); i < count; ++i) {
      if (segment.live.test(first + i))
        visit(RecordFormat::header(part + i * listed_bytes), first + i);
    }
  }
}

void scan_headers(const Segment& segment, FunctionRef<void(const RowHeader&, size_t)> visit) {
  if (segment.key_list) return scan_key_list(segment, visit);
  segment.scan(segment.live, [&](const std::byte* record, size_t number) {
    visit(RecordFormat::header(record), number);
  });
}

}  // namespace embertide
