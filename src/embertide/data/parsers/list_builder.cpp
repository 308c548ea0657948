#include "embertide/data/parsers/list_builder.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "embertide/base/error.h"

namespace embertide {

void ListBuilder::cut_or_pad(size_t rows) {
  if (const size_t alone = rows_ - starts.size(); alone > 0) {
    starts.resize(rows_);
    std::iota(starts.end() - static_cast<ptrdiff_t>(alone), starts.end(),
              static_cast<int32_t>(size_ - alone));
  }
  if (rows < rows_) {
    size_ = static_cast<size_t>(starts[rows]);
    if (kind == Kind::text) {
      text_starts.resize(size_ + 1);
      text.resize(static_cast<size_t>(text_starts.back()));
    }
  }
  starts.resize(rows, static_cast<int32_t>(size_));
  rows_ = rows;
}

void ListBuilder::turn_to_text() {
  if (kind == Kind::integers) integers.resize(size_);
  if (kind == Kind::floats) floats.resize(size_);
  if (std::exchange(kind, Kind::text) == Kind::text) return;
  text_starts = {0};
  for (const int64_t value : std::exchange(integers, {})) append_text(text_of(value));
  for (const float value : std::exchange(floats, {})) append_text(text_of(value));
}

std::string ListBuilder::text_of(int64_t value) { return std::to_string(value); }

// A whole float is written as the integer whose key it has.
std::string ListBuilder::text_of(float value) {
  const bool whole = value == std::trunc(value) && std::abs(value) <= 0x1p53F;
  return whole ? text_of(static_cast<int64_t>(value)) : number_text(value);
}

}  // namespace embertide
