#include "embertide/compute/row_layout.h"

#include <algorithm>
#include <limits>

#include "embertide/compute/half_row.h"
#include "embertide/compute/kernels.h"

namespace embertide {

RowLayout::RowLayout(RowCoding coding, size_t dim, const Optimizer& optimizer)
    : dim_(dim), values_(dim + optimizer.state_size(dim)) {
  if (coding != RowCoding::fp16) return;
  with_row_math(optimizer.rule(), [&]<typename Math>(Math) {
    halves_ = dim * (Math::narrow ? 1 + Math::states : 1);
  });
}

size_t RowLayout::width() const { return floats_for_halves(halves_) + values_ - halves_; }

bool RowLayout::holds(std::span<const float> values) const {
  const auto within = kernels().dense.within;
  if (!half()) return within(values.data(), values.size(), std::numeric_limits<float>::max());
  return within(values.data(), dim_, largest_half) &&
         within(values.data() + dim_, values.size() - dim_, largest_bfloat);
}

void RowLayout::write(std::span<const float> values, float* row) const {
  const size_t count = std::min(values.size(), halves_);
  Half* halves = reinterpret_cast<Half*>(row);
  if (half()) kernels().sparse.narrow(values.data(), halves, dim_);
  for (size_t i = dim_; i < count; ++i) halves[i] = nearest_bfloat(values[i]);
  if (halves_ % 2 == 1) halves[halves_] = 0;
  std::ranges::copy(values.subspan(count), row + floats_for_halves(halves_));
}

void RowLayout::read(const float* row, std::span<float> values) const {
  const size_t count = std::min(values.size(), halves_);
  const Half* halves = reinterpret_cast<const Half*>(row);
  const auto* bytes = reinterpret_cast<const std::byte*>(row);
  if (half())
    kernels().sparse.decode(RowCoding::fp16, &bytes, packed_matrix(values.data(), 1, dim_));
  for (size_t i = dim_; i < count; ++i) values[i] = float_of_bfloat(halves[i]);
  std::ranges::copy(std::span(row + floats_for_halves(halves_), values.size() - count),
                    values.subspan(count).begin());
}

}  // namespace embertide
