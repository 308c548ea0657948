#pragma once

// Many of a ReLU layer's units are off for a whole block, so its output and its gradient have whole
// columns of zeros. This product leaves out the rows and columns of `a` that have only zeros, and
// runs the dense kernel on the others, which are *live*.

#include "embertide/compute/cpu/loops.h"
#include "embertide/compute/cpu/sparse_product.h"

namespace embertide {
namespace {

inline constexpr size_t most_live_rows = 256;

// Like Everything, for the live part of at most `most_live_rows` by `most_depth` values.
struct Live {
  size_t first_row, end_row, depth;
  const uint8_t* rows;
  const uint8_t* places;

  ET_INLINE size_t row(size_t index) const { return rows[index]; }
  ET_INLINE size_t place(size_t index) const { return places[index]; }
};

struct Survey {
  uint8_t rows[most_live_rows];  // the live ones from the front, and the others from the back
  uint64_t places[most_depth / 64] = {};  // a bit for each live one
  size_t live_rows = 0;
  size_t depth = 0;
  size_t marked = 0;  // values that are not zero

  size_t values() const { return live_rows * depth; }
};

template <typename Unit>
Survey survey_of(ConstMatrix a) {
  Survey found;
  for (size_t r = 0, dead_rows = 0; r < a.rows; ++r) {
    uint64_t any = 0;
    for (size_t k = 0; k < a.cols; k += 64) {
      const uint64_t marks = marks_of<Unit>(a.row(r) + k, smaller(64, a.cols - k));
      found.marked += static_cast<size_t>(__builtin_popcountll(marks));
      found.places[k / 64] |= marks;
      any |= marks;
    }
    found.rows[any != 0 ? found.live_rows++ : a.rows - ++dead_rows] = static_cast<uint8_t>(r);
  }
  for (size_t word = 0; word < most_depth / 64; ++word)
    found.depth += static_cast<size_t>(__builtin_popcountll(found.places[word]));
  return found;
}

// For whole panels.
template <typename Unit>
void multiply_live(const PanelProduct& p) {
  const Survey found = survey_of<Unit>(p.a);
  if (100 * found.values() > Unit::live_percent * p.a.rows * p.a.cols)
    return panel_product<Unit>(p);
  for (size_t i = found.live_rows; i < p.a.rows && !p.accumulate; ++i)
    zero_values(p.out.row(found.rows[i]), p.out.cols);
  uint8_t places[most_depth];
  for (size_t k = 0, listed = 0; k < p.a.cols; ++k) {
    places[listed] = static_cast<uint8_t>(k);
    listed += found.places[k / 64] >> k % 64 & 1;
  }
  multiply_strips<Unit, tile_height, Unit::panels>(
      p, Live{0, found.live_rows, found.depth, &found.rows[0], &places[0]});
}

template <typename Unit>
void live_product(const PanelProduct& p) {
  const size_t whole = p.out.cols / panel_width * panel_width;
  for (size_t row = 0; row < p.out.rows; row += most_live_rows) {
    const size_t end = smaller(row + most_live_rows, p.out.rows);
    in_slices(p.row_range(row, end).col_range(0, whole), multiply_live<Unit>);
  }
  if (whole < p.out.cols) panel_product<Unit>(p.col_range(whole, p.out.cols));
}

// Takes the kernel that a sample of `a` says is fastest. All give the same result.
template <typename Unit>
void fastest_product(const PanelProduct& p) {
  if (p.a.cols < 32 || p.out.cols < 4 * panel_width || p.a.rows == 0) return panel_product<Unit>(p);
  const size_t rows = smaller(p.a.rows, 16);
  const size_t cols = smaller(p.a.cols, 128);
  const Survey sample = survey_of<Unit>(
      {p.a.data + (p.a.cols - cols) / 32 * 16, rows, cols, p.a.stride * (p.a.rows / rows)});
  const size_t dense = 100 * rows * cols;
  const size_t sparse = 100 * 100 * sample.marked / Unit::sparse_percent();
  // A few rows would not repay the survey of them all.
  const size_t live = rows < 16 ? dense : 100 * 100 * sample.values() / Unit::live_percent;
  if (sparse < smaller(dense, live)) return sparse_product<Unit>(p);
  live < dense ? live_product<Unit>(p) : panel_product<Unit>(p);
}

}  // namespace
}  // namespace embertide
