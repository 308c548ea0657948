#pragma once

// A TFRecord file is a run of records. Each has a length of 8 bytes, that length's masked CRC, the
// data, and the data's masked CRC.

#include <string>
#include <string_view>

#include "embertide/data/parsers/table_builder.h"

namespace embertide {

inline constexpr size_t max_record_bytes = size_t{64} << 20;

struct RecordRun {
  size_t records = 0;
  size_t bytes = 0;
  std::string damage;  // if the header after them is bad, so that no later record can be found
};

uint32_t masked_crc(std::string_view bytes);

// Finds up to `most` whole records at the start of `bytes`.
RecordRun frame_records(std::string_view bytes, size_t most);

// Makes a row of each whole record, which holds an Example or a SequenceExample.
void parse_records(std::string_view bytes, TableBuilder& out);

}  // namespace embertide
