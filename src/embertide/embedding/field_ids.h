#pragma once

#include <cstdint>
#include <span>

#include "embertide/store/table.h"

namespace embertide {

// With weights w, a bag is sum(w * row) divided by 1, by sum(w), or by the root of sum(w * w).
// A bag whose divisor is 0 is zeros.
enum class Pooling : uint8_t { sum, mean, sqrtn };

inline Pooling parse_pooling(const Json& name) {
  return static_cast<Pooling>(name.choice({"sum", "mean", "sqrtn"}));
}

// One field's ids in one batch, borrowed.
struct FieldIds {
  Table* table = nullptr;
  std::span<const Key> keys;
  std::span<const uint32_t> offsets;  // from 0 to keys.size(); empty if each id is its own bag
  std::span<const float> weights;     // empty if all are 1; only with offsets
  Pooling pooling = Pooling::sum;
  // For gradients that are unfinished sums: how many terms each has, perhaps none. Empty if all
  // have 1.
  std::span<const uint16_t> terms;

  size_t bags() const { return offsets.empty() ? keys.size() : offsets.size() - 1; }
  uint32_t longest_bag() const;  // 0 without offsets
  // Whether a bag is anything but the plain sum of its rows. If so, each id has a scale.
  bool scaled() const { return !offsets.empty() && (pooling != Pooling::sum || !weights.empty()); }
  void write_scales(float* scales) const;
};

inline size_t id_count(std::span<const FieldIds> fields) {
  size_t count = 0;
  for (const FieldIds& field : fields) count += field.keys.size();
  return count;
}

}  // namespace embertide
