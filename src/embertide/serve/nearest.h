#pragma once

#include <cstdint>
#include <span>

#include "embertide/base/thread_pool.h"
#include "embertide/compute/matrix.h"

namespace embertide {

// An exact search for the `k` items whose dot product with each query is largest. Among equal ones,
// the earlier item wins.
struct NearestJob {
  ConstMatrix items;
  ConstMatrix queries;
  // Places of items that a query must not get: its own are from offsets[query] to the next. Any
  // that are no item's are passed over.
  std::span<const int64_t> excluded;
  std::span<const int64_t> offsets;
  // Both have k columns, best first. Where items run out, the place is -1.
  MatrixView<int64_t> places;
  Matrix scores;
};

// It reads the items where they are, by blocks. The threads change no result.
void find_nearest(const NearestJob& job, ThreadPool& threads);

}  // namespace embertide
