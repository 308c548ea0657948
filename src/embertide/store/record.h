#pragma once

// A segment file is a run of records of one size. Each holds, little-endian and without padding:
//
//   key        64 bits
//   stamp      64 bits: the row's step in the low 40, then its table's number
//   values     32-bit floats: weights, then optimizer state
//   checksum   the low 32 bits of XXH3 over the above, seeded with the record's number in the file

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "embertide/store/row_pool.h"

namespace embertide {

class RecordFormat {
 public:
  explicit RecordFormat(size_t width) : body_(16 + width * sizeof(float)) {}

  size_t bytes() const { return body_ + sizeof(uint32_t); }

  void encode(const RowHeader& header, const float* values, uint64_t number,
              std::byte* record) const {
    const uint64_t stamp = uint64_t{header.step} | uint64_t{header.table} << 40;
    std::memcpy(record, &header.key, 8);
    std::memcpy(record + 8, &stamp, 8);
    std::memcpy(record + 16, values, body_ - 16);
    const uint32_t sum = checksum(record, number);
    std::memcpy(record + body_, &sum, sizeof sum);
  }

  bool intact(const std::byte* record, uint64_t number) const {
    const uint32_t sum = checksum(record, number);
    return std::memcmp(record + body_, &sum, sizeof sum) == 0;
  }

  static RowHeader header(const std::byte* record) {
    Key key = 0;
    uint64_t stamp = 0;
    std::memcpy(&key, record, 8);
    std::memcpy(&stamp, record + 8, 8);
    return {.key = key, .step = stamp & max_steps, .table = static_cast<uint16_t>(stamp >> 40)};
  }

  void copy_values(const std::byte* record, float* values) const {
    std::memcpy(values, record + 16, body_ - 16);
  }

 private:
  uint32_t checksum(const std::byte* record, uint64_t number) const {
    return static_cast<uint32_t>(hash_bytes(record, body_, number));
  }

  size_t body_;
};

}  // namespace embertide
