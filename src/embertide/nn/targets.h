#pragma once

#include <cstddef>

#include "embertide/base/portable.h"

namespace embertide {

// The input that tells a softmax over the batch what to do. Each row has one candidate, and the
// queries, which are ragged, are numbered through the batch.
template <typename Matrix>
struct TargetColumns {
  static constexpr size_t queries_a_row = 4;
  static constexpr size_t width = 1 + queries_a_row;
  // Added to a score, it leaves the candidate out.
  static constexpr float never = -1e30F;

  // What is added to each score of the row's candidate.
  ET_INLINE auto& offset(size_t row) const { return *values.row(row); }
  // The row of a query's right candidate.
  ET_INLINE auto& answer(size_t query) const {
    return values.row(query / queries_a_row)[1 + query % queries_a_row];
  }

  Matrix values;
};

}  // namespace embertide
