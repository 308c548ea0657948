#pragma once

// The product of a matrix and panels, for any `Unit` of vector arithmetic. A unit has a `Vector`
// and its `multiply_add`, and says how many `panels` fit its registers beside six rows.

#include "embertide/compute/panels.h"
#include "embertide/compute/vector_loops.h"

namespace embertide {
namespace {

inline constexpr size_t tile_height = 6;
// A panel of this many rows stays in the first-level cache while the rows of `a` pass.
inline constexpr size_t most_depth = 256;

ET_INLINE size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

template <typename Vector>
inline constexpr size_t lanes_of = sizeof(Vector) / sizeof(float);

template <typename Vector>
ET_INLINE void copy_vector(const void* from, void* to) {
  __builtin_memcpy(to, from, sizeof(Vector));
}

template <typename Vector, size_t count>
ET_INLINE void load_sums(const float* out, bool accumulate, Vector (&sums)[count]) {
#pragma GCC unroll 32
  for (size_t v = 0; v < count; ++v) {
    Vector sum = {};
    if (accumulate) copy_vector<Vector>(out + v * lanes_of<Vector>, &sum);
    sums[v] = sum;
  }
}

template <typename Vector, size_t count>
ET_INLINE void store_sums(const Vector (&sums)[count], float* out) {
#pragma GCC unroll 32
  for (size_t v = 0; v < count; ++v) {
    const Vector sum = sums[v];
    copy_vector<Vector>(&sum, out + v * lanes_of<Vector>);
  }
}

// The rows of `a`, and the places along the inner dimension, that a product visits: here, all.
struct Everything {
  size_t first_row, end_row, depth;

  ET_INLINE static Everything of(const PanelProduct& p) { return {0, p.a.rows, p.a.cols}; }
  ET_INLINE static size_t row(size_t index) { return index; }
  ET_INLINE static size_t place(size_t index) { return index; }
};

// The sums of `height` rows and some `panels` stay in registers while the inner dimension passes.
template <typename Unit, size_t height, size_t panels, typename Visited>
ET_INLINE void multiply_tile(const PanelProduct& p, const Visited& visited) {
  using Vector = Unit::Vector;
  constexpr size_t lanes = lanes_of<Vector>;
  constexpr size_t vectors = panels * panel_width / lanes;
  const size_t first = visited.first_row;
  Vector sums[height][vectors];
  const float* a[height];
#pragma GCC unroll 16
  for (size_t r = 0; r < height; ++r) {
    a[r] = p.a.row(visited.row(first + r));
    load_sums(p.out.row(visited.row(first + r)), p.accumulate, sums[r]);
  }
#pragma GCC unroll 4
  for (size_t i = 0; i < visited.depth; ++i) {
    const size_t k = visited.place(i);
#pragma GCC unroll 16
    for (size_t r = 0; r < height; ++r) {
#pragma GCC unroll 16
      for (size_t v = 0; v < vectors; ++v) {
        Vector right;
        copy_vector<Vector>(p.line(v * lanes / panel_width, k) + v * lanes % panel_width, &right);
        Unit::multiply_add(a[r][k], right, sums[r][v]);
      }
    }
  }
#pragma GCC unroll 16
  for (size_t r = 0; r < height; ++r) store_sums(sums[r], p.out.row(visited.row(first + r)));
}

// The first `panels` of every row, in tiles of `height` and then in lower ones. Each tile fetches
// the output to its right, and its share of the next panels.
template <typename Unit, size_t height, size_t panels, typename Visited>
[[gnu::noinline]] void multiply_strip(const PanelProduct& given, Visited visited) {
  const PanelProduct p = given;
  const size_t tiles = (visited.end_row - visited.first_row) / height;
  const size_t share = tiles > 3 ? visited.depth / tiles : 0;
  for (size_t tile = 0; tile < tiles; ++tile, visited.first_row += height) {
    for (size_t i = panels; i < 2 * panels && i * panel_width < p.out.cols; ++i) {
      for (size_t r = 0; r < height; ++r)
        __builtin_prefetch(p.out.row(visited.row(visited.first_row + r)) + i * panel_width, 1, 2);
      for (size_t k = tile * share; k < (tile + 1) * share; ++k)
        __builtin_prefetch(p.line(i, visited.place(k)), 0, 2);
    }
    multiply_tile<Unit, height, panels>(p, visited);
  }
  if constexpr (height > 1) {
    if (visited.first_row < visited.end_row)
      multiply_strip<Unit, height == tile_height ? 4 : height / 2, panels>(p, visited);
  }
}

// An output that is narrower than a panel goes through a buffer of the full width.
template <typename Unit>
void multiply_edge(const PanelProduct& p) {
  constexpr size_t most_rows = 8 * tile_height;
  alignas(64) float room[most_rows * panel_width] = {};
  for (size_t row = 0; row < p.out.rows; row += most_rows) {
    const size_t end = smaller(row + most_rows, p.out.rows);
    const Matrix out = p.out.row_range(row, end);
    const Matrix wide = packed_matrix(&room[0], out.rows, panel_width);
    if (p.accumulate)
      fill_matrix(wide.col_range(0, out.cols), [=](size_t r, size_t c) { return out.row(r)[c]; });
    PanelProduct piece = p.row_range(row, end);
    piece.out = wide;
    multiply_strip<Unit, tile_height, 1>(piece, Everything::of(piece));
    fill_matrix(out, [=](size_t r, size_t c) { return wide.row(r)[c]; });
  }
}

template <typename Unit, size_t height, size_t panels, typename Visited>
void multiply_strips(PanelProduct p, const Visited& visited) {
  while (p.out.cols >= panels * panel_width) {
    multiply_strip<Unit, height, panels>(p, visited);
    p = p.col_range(panels * panel_width, p.out.cols);
  }
  if constexpr (panels > 1) {
    multiply_strips<Unit, height, panels / 2>(p, visited);
  } else if (p.out.cols > 0) {
    multiply_edge<Unit>(p);
  }
}

// Calls `body` with even slices of the inner dimension, in order.
template <typename Body>
ET_INLINE void in_slices(const PanelProduct& p, const Body& body) {
  const size_t depth = p.a.cols;
  const size_t slices = depth == 0 ? 1 : (depth + most_depth - 1) / most_depth;
  for (size_t slice = 0; slice < slices; ++slice)
    body(p.depth_range(depth * slice / slices, depth * (slice + 1) / slices));
}

template <typename Unit>
void panel_product(const PanelProduct& p) {
  // One row takes more columns, or its few chains would wait for each other.
  if (p.out.rows == 1) return multiply_strips<Unit, 1, 4>(p, Everything::of(p));
  in_slices(p, [](const PanelProduct& slice) {
    multiply_strips<Unit, tile_height, Unit::panels>(slice, Everything::of(slice));
  });
}

}  // namespace
}  // namespace embertide
