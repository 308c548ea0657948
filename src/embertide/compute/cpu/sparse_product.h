#pragma once

// The product of a matrix with many zeros, as after ReLU or dropout, and panels. It leaves the
// zeros out of the chains of multiply-adds, which changes no finite sum. A `Unit` says how many
// `row_panels` fit its registers beside one row, and gives the `marks` of a vector: a bit for each
// value that is not zero.

#include <cstdint>

#include "embertide/compute/cpu/panel_product.h"

namespace embertide {
namespace {

// A *slab* is some rows of some panels. It stays in the first-level cache while the rows of `a`
// pass.
inline constexpr size_t slab_lines = 384;
inline constexpr size_t most_slabs = 16;
inline constexpr size_t most_marked_rows = 144;

// Of at most 64 values.
template <typename Unit>
ET_INLINE uint64_t marks_of(const float* values, size_t count) {
  constexpr size_t lanes = lanes_of<typename Unit::Vector>;
  uint64_t marks = 0;
  size_t k = 0;
#pragma GCC unroll 8
  for (; k + lanes <= count; k += lanes) marks |= uint64_t{Unit::marks(values + k)} << k;
  for (; k < count; ++k) marks |= uint64_t{values[k] != 0} << k;
  return marks;
}

// Each row fetches a later row's output, and its share of the slab that is `next`.
template <typename Unit, size_t panels>
[[gnu::noinline]] void multiply_slab(const PanelProduct& given, const uint64_t* marks,
                                     const float* next) {
  using Vector = Unit::Vector;
  constexpr size_t lanes = lanes_of<Vector>;
  constexpr size_t vectors = panels * panel_width / lanes;
  const PanelProduct p = given;
  const float* starts[panels];
#pragma GCC unroll 8
  for (size_t i = 0; i < panels; ++i) {
    const float* start = p.line(i, 0);
    asm("" : "+r"(start));  // or the compiler would add up each panel's address for each value
    starts[i] = start;
  }
  const size_t share = p.out.rows < 16 ? 0 : (p.a.cols + p.out.rows - 1) / p.out.rows;
  for (size_t r = 0; r < p.out.rows; ++r) {
    for (size_t k = r * share; k < (r + 1) * share && k < p.a.cols; ++k) {
      for (size_t i = 0; i < panels; ++i)
        __builtin_prefetch(next + i * p.panel_step + k * p.row_step, 0, 2);
    }
    for (size_t i = 0; i < panels; ++i)
      __builtin_prefetch(p.out.row(smaller(r + 2, p.out.rows - 1)) + i * panel_width, 1);
    Vector sums[vectors];
    load_sums(p.out.row(r), p.accumulate, sums);
    const float* a = p.a.row(r);
    for (uint64_t left = marks[r]; left != 0; left &= left - 1) {
      const auto k = static_cast<size_t>(__builtin_ctzll(left));
#pragma GCC unroll 32
      for (size_t v = 0; v < vectors; ++v) {
        const float* line = starts[v * lanes / panel_width] + k * p.row_step;
        Vector right;
        copy_vector<Vector>(line + v * lanes % panel_width, &right);
        Unit::multiply_add(a[k], right, sums[v]);
      }
    }
    store_sums(sums, p.out.row(r));
  }
}

template <typename Unit, size_t most = Unit::row_panels>
void multiply_any_slab(const PanelProduct& p, const uint64_t* marks, const float* next) {
  if (p.out.cols == most * panel_width) return multiply_slab<Unit, most>(p, marks, next);
  if constexpr (most > 1) multiply_any_slab<Unit, most - 1>(p, marks, next);
}

// For whole panels, and few enough rows and slabs that their marks can be kept.
template <typename Unit>
void multiply_marked(const PanelProduct& p, size_t slab_depth) {
  uint64_t marks[most_slabs][most_marked_rows];
  for (size_t r = 0; r < p.a.rows; ++r) {
    for (size_t k = 0, slab = 0; k < p.a.cols; k += slab_depth)
      marks[slab++][r] = marks_of<Unit>(p.a.row(r) + k, smaller(slab_depth, p.a.cols - k));
  }
  const size_t panels = p.out.cols / panel_width;
  const size_t groups = (panels + Unit::row_panels - 1) / Unit::row_panels;
  for (size_t group = 0; group < groups; ++group) {
    const size_t end = panels * (group + 1) / groups * panel_width;
    const PanelProduct columns = p.col_range(panels * group / groups * panel_width, end);
    const float* next_group = end < p.out.cols ? p.col_range(end, end).b : p.b;
    for (size_t k = 0, slab = 0; k < p.a.cols; k += slab_depth) {
      const size_t last = smaller(k + slab_depth, p.a.cols);
      multiply_any_slab<Unit>(columns.depth_range(k, last), marks[slab++],
                              last < p.a.cols ? columns.line(0, last) : next_group);
    }
  }
}

template <typename Unit>
void sparse_product(const PanelProduct& p) {
  const size_t deepest = smaller(slab_lines / Unit::row_panels, 64);
  const size_t slabs = (p.a.cols + deepest - 1) / deepest;
  const size_t slab_depth = ((p.a.cols + slabs - 1) / slabs + 15) / 16 * 16;
  const size_t whole = p.out.cols / panel_width * panel_width;
  for (size_t row = 0; row < p.out.rows; row += most_marked_rows) {
    const PanelProduct rows =
        p.row_range(row, smaller(row + most_marked_rows, p.out.rows)).col_range(0, whole);
    for (size_t k = 0; k < p.a.cols; k += most_slabs * slab_depth) {
      multiply_marked<Unit>(rows.depth_range(k, smaller(k + most_slabs * slab_depth, p.a.cols)),
                            slab_depth);
    }
  }
  if (whole < p.out.cols) panel_product<Unit>(p.col_range(whole, p.out.cols));
}

}  // namespace
}  // namespace embertide
