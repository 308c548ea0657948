#pragma once

// What a device's kernels are given. A job takes as many for 400 fields as for one.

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
  const float* const* rows = nullptr;  // by key number, from `first_key`; null stands for zeros
  const float* kept = nullptr;         // beside those, what decay has left of each; null: all 1
  uint32_t first_key = 0;
  const uint32_t* keys = nullptr;     // for each id, its key's number
  const uint32_t* offsets = nullptr;  // null: each id is a bag
  const float* scales = nullptr;      // null: all 1
  bool half = false;                  // whether the rows' weights have 16 bits
};

struct TermRange {
  uint32_t begin = 0;
  uint32_t end = 0;
};

// An item is a value of a sum. Each sum adds a range of the terms, in order.
struct DeviceSums {
  size_t first_item = 0;
  size_t dim = 0;
  const TermRange* ranges = nullptr;
  const float* const* terms = nullptr;
  const float* scales = nullptr;  // by term; null: all 1
  float* sums = nullptr;
};

// What the device has found of a step's gradients.
struct DeviceVerdict {
  double loss = 0;
  double squares = 0;  // of the gradients
  float factor = 1;    // which clips them
  bool refused = false;
};

// An item is a value.
struct DeviceValues {
  size_t first_item = 0;
  float* values = nullptr;
  bool statistics = false;  // they are checked, but are no gradients
};

// A sum over a batch is a tree, in which a thread adds at most this many terms.
inline constexpr size_t tree_terms = 32;
// The partial sums of all its levels.
constexpr size_t tree_room(size_t terms) { return terms / (tree_terms - 1) + 16; }

// Sets the verdict's loss to their sum, or adds that.
struct DeviceLosses {
  const double* losses = nullptr;
  size_t count = 0;
  bool accumulate = false;
  double* room = nullptr;
  DeviceVerdict* verdict = nullptr;
};

// Refuses a step whose loss is not finite, or that has a magnitude beyond `limit`.
struct DeviceSurvey {
  Runs<DeviceValues> values;
  float limit = 0;
  double clip_norm = 0;  // 0 for none
  bool has_loss = false;
  bool follows = false;  // whether the refusal that the verdict may hold goes for this step too
  double* room = nullptr;
  DeviceVerdict* verdict = nullptr;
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
  const DeviceVerdict* verdict = nullptr;
};

}  // namespace embertide
