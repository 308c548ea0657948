#pragma once

// What the kernels of matrix products are given. A packed factor is made of *cells* of 32 bits: a
// float, or two bfloat16 values that follow each other along the inner dimension. A *panel* is 16
// columns of cells, so each of its rows is a cache line at every instruction-set level.

#include "embertide/compute/matrix.h"

namespace embertide {

inline constexpr size_t panel_width = 16;

// out = a b, or out += a b, for factors of cells. Each value is one chain of multiply-adds along
// the inner dimension, so it depends neither on the other rows nor on how the product is cut.
struct PanelProduct {
  ConstMatrix a;
  const float* b = nullptr;  // its first panel
  size_t panel_step = 0;
  Matrix out;
  bool accumulate = false;
  size_t row_step = panel_width;  // within a panel; a plain matrix is panels that lie side by side

  ET_INLINE const float* line(size_t panel, size_t row) const {
    return b + panel * panel_step + row * row_step;
  }
  ET_INLINE PanelProduct row_range(size_t begin, size_t end) const {
    return {a.row_range(begin, end),   b,          panel_step,
            out.row_range(begin, end), accumulate, row_step};
  }
  // `begin` starts a panel.
  ET_INLINE PanelProduct col_range(size_t begin, size_t end) const {
    return {a,          line(begin / panel_width, 0),
            panel_step, out.col_range(begin, end),
            accumulate, row_step};
  }
  // One after another, consecutive ranges make the whole product.
  ET_INLINE PanelProduct depth_range(size_t begin, size_t end) const {
    return {a.col_range(begin, end), line(0, begin), panel_step, out,
            accumulate || begin > 0, row_step};
  }
};

struct ProductKernels {
  const char* name;
  size_t cell_values = 1;
  size_t depth_unit = 1;  // a factor's depth in cells is a multiple of it
  // Fills `cells` from values whose rows are the inner dimension, and with zeros beyond those.
  void (*pack)(const Factor& values, Matrix cells);
  // The same for values whose columns are.
  void (*pack_rows)(const Factor& values, Matrix cells);
  void (*multiply)(const PanelProduct& product);
};

}  // namespace embertide
