#include "embertide/embedding/field_ids.h"

#include <algorithm>
#include <cmath>

namespace embertide {
namespace {

double bag_divisor(const FieldIds& field, size_t begin, size_t end) {
  if (field.pooling == Pooling::sum) return 1;
  const bool root = field.pooling == Pooling::sqrtn;
  double total = field.weights.empty() ? static_cast<double>(end - begin) : 0;
  for (size_t i = begin; i < end && !field.weights.empty(); ++i) {
    const double weight = field.weights[i];
    total += root ? weight * weight : weight;
  }
  return root ? std::sqrt(total) : total;
}

}  // namespace

uint32_t FieldIds::longest_bag() const {
  uint32_t longest = 0;
  for (size_t i = 1; i < offsets.size(); ++i)
    longest = std::max(longest, offsets[i] - offsets[i - 1]);
  return longest;
}

void FieldIds::write_scales(float* scales) const {
  for (size_t bag = 0; bag + 1 < offsets.size(); ++bag) {
    const double divisor = bag_divisor(*this, offsets[bag], offsets[bag + 1]);
    for (size_t i = offsets[bag]; i < offsets[bag + 1]; ++i) {
      const double weight = weights.empty() ? 1 : weights[i];
      scales[i] = divisor == 0 ? 0 : static_cast<float>(weight / divisor);
    }
  }
}

}  // namespace embertide
