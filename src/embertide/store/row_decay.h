#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "embertide/base/json.h"
#include "embertide/compute/kernels.h"

namespace embertide {

// The decay of all of a table's rows, which no step visits. A row holds its weights as of its last
// change, and whoever reads them multiplies by what the steps since then have kept.
//
// It records the logarithm of that over the store's steps, as a line through knots. Equal steps
// share a piece of the line. Unequal ones are merged as they age, into pieces of at most 1/32 of
// their age, so a million steps leave a few hundred knots.
class RowDecay {
 public:
  RowDecay() = default;
  explicit RowDecay(const Json& saved);
  Json json() const;

  bool begun() const { return !knots_.empty(); }
  size_t bytes() const { return knots_.capacity() * sizeof(Knot); }

  // The store's step number `step`, from 1 and later than any before, took this share of each row.
  void add(uint64_t step, float share);
  // For a row that last changed when the store had taken this many steps.
  float kept_since(uint64_t step) const;
  // The same for resolved rows. A key without one gets 1.
  void find_kept(const RowHeader* headers, std::span<const Slot> slots, float* kept) const;

 private:
  struct Knot {
    uint64_t step;
    double lost;   // by the end of that step: minus the logarithm of what was kept
    double slope;  // of the piece that ends here
  };

  void extend(uint64_t step, double slope);
  void merge_old_pieces();
  float lost_since(uint64_t step) const;

  std::vector<Knot> knots_;  // the first is at step 0
};

}  // namespace embertide
