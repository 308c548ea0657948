#pragma once

// A key list is a file beside a segment that repeats its records' headers, so that a load can index
// the rows without reading them. docs/formats.md gives its layout.

#include "embertide/store/disk/segment.h"

namespace embertide {

// Short records are hardly more to read than their list would be.
bool needs_key_list(const RecordFormat& format);
// The list's name or path, from its segment's. An empty one stays empty.
std::string key_list_of(const std::string& segment);
uint64_t key_list_bytes(const RecordFormat& format, size_t records);

// Writes the list's part for one block of the segment, from that block's `count` records.
void write_key_list(File& list, const Segment& segment, size_t block, const std::byte* records,
                    size_t count);
// Writes all of it, from the segment's file.
void rebuild_key_list(File& list, const Segment& segment);
// Checks a complete segment's list, and gives `visit` each live record's header and number.
void scan_key_list(const Segment& segment, FunctionRef<void(const RowHeader&, size_t)> visit);
// The same, from the records themselves if the segment has no list.
void scan_headers(const Segment& segment, FunctionRef<void(const RowHeader&, size_t)> visit);

}  // namespace embertide
