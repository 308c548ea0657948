#include "embertide/compute/product.h"

#include <algorithm>

#include "embertide/compute/blas.h"
#include "embertide/compute/kernels.h"

namespace embertide {

namespace {

size_t depth_in_cells(const ProductKernels& kernels, size_t values) {
  return round_up(ceil_div(values, kernels.cell_values), kernels.depth_unit);
}

}  // namespace

void PackedRows::assign(const ProductKernels& kernels, const Factor& values) {
  const size_t depth = depth_in_cells(kernels, values.cols());
  room_.clear();
  cells_ = {room_.extend(values.rows() * padded_stride(depth)), values.rows(), depth,
            padded_stride(depth)};
  kernels.pack_rows(values, cells_);
}

void PackedPanels::resize(const ProductKernels& kernels, const Factor& values) {
  kernels_ = &kernels;
  values_deep_ = values.rows();
  depth_ = depth_in_cells(kernels, values_deep_);
  cells_.clear();
  cells_.resize(ceil_div(values.cols(), panel_width) * panel_step());
}

// A few rows at a time, so that neighbouring panels find their values in the cache.
void PackedPanels::pack(const Factor& values, size_t first_column, size_t end_column) {
  constexpr size_t slice = 32;
  const auto values_before = [&](size_t cell) {
    return std::min(cell * kernels_->cell_values, values_deep_);
  };
  for (size_t begin = 0; begin < depth_; begin += slice) {
    const size_t end = std::min(begin + slice, depth_);
    const Factor rows = values.row_range(values_before(begin), values_before(end));
    for (size_t column = first_column; column < end_column; column += panel_width) {
      const Matrix panel = packed_matrix(&cells_[panel_of(column)], depth_, panel_width);
      kernels_->pack(rows.col_range(column, std::min(column + panel_width, end_column)),
                     panel.row_range(begin, end));
    }
  }
}

void PackedPanels::multiply(ConstMatrix a, Matrix out, bool accumulate) const {
  if (kernels_->cell_values == 1) return multiply_cells(a, 0, out, accumulate);
  thread_local PackedRows rows;
  rows.assign(*kernels_, {a});
  multiply_cells(rows.cells(), 0, out, accumulate);
}

void PackedPanels::multiply_cells(ConstMatrix a, size_t first_column, Matrix out,
                                  bool accumulate) const {
  const ProductTally tallied(out, values_deep_);
  kernels_->multiply({a, &cells_[panel_of(first_column)], panel_step(), out, accumulate});
}

void multiply_transposed(const ProductKernels& kernels, ConstMatrix a, ConstMatrix b, Matrix out,
                         bool accumulate) {
  constexpr size_t cached_columns = 480;
  thread_local PackedRows left;
  thread_local PackedPanels right;
  left.assign(kernels, {a, true});
  // Floats that fill whole panels are read where they are.
  const size_t plain = kernels.cell_values == 1 ? b.cols / panel_width * panel_width : 0;
  if (plain > 0) {
    const ProductTally tallied(out.col_range(0, plain), b.rows);
    kernels.multiply(
        {left.cells(), b.data, panel_width, out.col_range(0, plain), accumulate, b.stride});
  }
  for (size_t begin = plain; begin < b.cols; begin += cached_columns) {
    const size_t end = std::min(begin + cached_columns, b.cols);
    right.assign(kernels, {b.col_range(begin, end)});
    // The panels end in zeros, which the output's padding can take.
    const size_t padded = std::min(round_up(end, panel_width), out.cols);
    right.multiply_cells(left.cells(), 0, out.col_range(begin, padded), accumulate);
  }
}

void multiply_small(const Factor& a, const Factor& b, Matrix out, bool accumulate) {
  if (out.rows * out.cols * a.cols() > size_t{1} << 17) {
    multiply(a, b, out, accumulate);
    return;
  }
  const ProductTally tallied(out, a.cols());
  ConstMatrix right = b.matrix;
  if (b.transposed) {
    thread_local Buffer<float> turned;
    turned.resize(b.rows() * b.cols());
    const Matrix plain = packed_matrix(turned.data(), b.rows(), b.cols());
    kernels().products.pack(b, plain);
    right = plain;
  }
  kernels().dense.small_product({a.matrix.data, a.transposed ? 1 : a.matrix.stride,
                                 a.transposed ? a.matrix.stride : 1, right, out, accumulate});
}

}  // namespace embertide
