#pragma once

// What a device's kernels are given. Each job is one launch, however many fields it has.

#include "embertide/compute/matrix.h"
#include "embertide/compute/update_math.h"

namespace embertide {

// A job's items, one for each thread, in runs that each start at their `first_item`.
template <typename Run>
struct Runs {
  const Run* runs = nullptr;
  size_t count = 0;
  size_t items = 0;
};

// An item is a value of the output.
struct DeviceField {
  size_t first_item = 0;
  Matrix out;
  const uint32_t* keys = nullptr;     // for each id, its key's number
  const uint32_t* offsets = nullptr;  // null: each id is a bag
  const float* scales = nullptr;      // null: all 1
  bool half = false;                  // whether the rows' weights have 16 bits
};

struct DeviceGather {
  Runs<DeviceField> fields;
  const float* const* rows = nullptr;  // by key number; null stands for zeros
  const float* kept = nullptr;         // by key number, what decay has left of a row; null: all 1
};

// An item is a value of a key's sum.
struct DeviceSumPart {
  size_t first_item = 0;
  size_t dim = 0;
  uint32_t first_key = 0;  // which is its first term too
};

// Terms are sorted by key, and within one are in the order that the CPU adds them in.
struct DeviceSums {
  Runs<DeviceSumPart> parts;
  const uint32_t* ends = nullptr;           // by key number, where its terms end
  const float* const* gradients = nullptr;  // by term
  const float* scales = nullptr;
  float* sums = nullptr;  // by item
};

// An item is a weight, or a row if the rule is by row.
struct DeviceRowUpdate {
  size_t first_item = 0;
  size_t dim = 0;
  Update update;
  float* const* rows = nullptr;  // null for a key without one
  const float* gradients = nullptr;
  // Only for rows of 16 bits, which are rounded by their keys and the step's noise.
  const uint64_t* keys = nullptr;
  uint64_t noise = 0;
  // If given, no row changes, and this gets the place of some row that could not hold its update.
  size_t* overflow = nullptr;
  const float* kept = nullptr;  // if rows decay: what the earlier steps have left of each
};

// Values past `trained` are statistics, and their gradients are added to them.
struct DeviceWeightUpdate {
  Update update;
  float* weights = nullptr;  // `count` of them, and then each array of state
  const float* gradients = nullptr;
  size_t trained = 0;
  size_t count = 0;
};

}  // namespace embertide
