#pragma once

// Matrix products by the engine's own kernels, on the calling thread.

#include "embertide/base/buffer.h"
#include "embertide/compute/panels.h"

namespace embertide {

// A copy of a product's left factor, as rows of cells.
class PackedRows {
 public:
  void assign(const ProductKernels& kernels, const Factor& values);
  ConstMatrix cells() const { return cells_; }

 private:
  Buffer<float> room_;
  Matrix cells_;
};

// A copy of a product's right factor, as panels.
class PackedPanels {
 public:
  // Sizes it for `values`. Threads may then pack the columns of different panels.
  void resize(const ProductKernels& kernels, const Factor& values);
  void pack(const Factor& values, size_t first_column, size_t end_column);
  // Both, for all columns.
  void assign(const ProductKernels& kernels, const Factor& values) {
    resize(kernels, values);
    pack(values, 0, values.cols());
  }

  // out = a times this, or out += it.
  void multiply(ConstMatrix a, Matrix out, bool accumulate) const;
  // The same for some of a PackedRows' cells, and the columns from the start of a panel on.
  void multiply_cells(ConstMatrix a, size_t first_column, Matrix out, bool accumulate) const;

 private:
  // An odd number of cache lines, so that panels do not meet in a cache's sets.
  size_t panel_step() const { return (depth_ | 1) * panel_width; }
  size_t panel_of(size_t column) const { return column / panel_width * panel_step(); }

  const ProductKernels* kernels_ = nullptr;
  size_t values_deep_ = 0;
  size_t depth_ = 0;  // in cells
  Buffer<float> cells_;
};

// out = a' b, or out += a' b, for factors of few rows. `out` may be padded to whole panels.
void multiply_transposed(const ProductKernels& kernels, ConstMatrix a, ConstMatrix b, Matrix out,
                         bool accumulate);

// out = a b, or out += a b, for factors that are used once and may be too small to repay packing.
void multiply_small(const Factor& a, const Factor& b, Matrix out, bool accumulate);

}  // namespace embertide
