#pragma once

// HugeCTR's Norm and Raw files. A record packs its labels, its dense values and each slot's keys,
// with no names. docs/hugectr.md has the bytes.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "embertide/data/faults.h"
#include "embertide/data/parsers/tfrecord.h"

namespace embertide {

struct ArrowData;

struct PackedLayout {
  size_t labels = 0;
  size_t dense = 0;
  // For each slot its keys in every record, or 0 if each record has their count before them.
  std::vector<size_t> slots;
  size_t key_bytes = 4;      // 4 or 8
  bool float_labels = true;  // or else 32-bit integers
  bool float_dense = true;   // or else 32-bit integers x, which are read as ln(x + 1)
  bool summed = false;       // whether a record lies between its length and the sum of its bytes
};

class PackedParser {
 public:
  explicit PackedParser(PackedLayout layout);

  // Finds up to `most` whole records at the start of `bytes`.
  RecordRun frame(std::string_view bytes, size_t most) const;
  // Makes a record batch of whole records, with a column for each label, dense value and slot. A
  // slot's is of lists, unless it has one key in each of these records. Returns the bad records.
  std::vector<BadRow> parse(std::string_view bytes, std::span<const std::string> names,
                            ArrowData& out) const;

 private:
  PackedLayout layout_;
};

}  // namespace embertide
