#include "embertide/compute/product.h"

#include <algorithm>

#include "embertide/base/buffer.h"
#include "embertide/compute/kernels.h"

namespace embertide {
namespace {

// Spare tiles let the other threads take over while one shares its core with the reader.
constexpr size_t tiles_per_thread = 2;
// Below this many multiplications, handing a tile over costs more than it saves.
constexpr size_t least_tile_work = size_t{1} << 20;

// Whole cache lines, so that no two threads write to one.
size_t tile_side(size_t size, size_t tiles) { return round_up(ceil_div(size, tiles), 16); }

}  // namespace

void multiply_small(const Factor& a, const Factor& b, Matrix out, bool accumulate) {
  if (out.rows * out.cols * a.cols() > size_t{1} << 17) {
    multiply(a, b, out, accumulate);
    return;
  }
  const ProductTally tallied(a, out);
  ConstMatrix right = b.matrix;
  if (b.transposed) {
    thread_local Buffer<float> turned;
    turned.resize(b.rows() * b.cols());
    for (size_t c = 0; c < b.cols(); ++c) {
      for (size_t k = 0; k < b.rows(); ++k) turned[k * b.cols() + c] = b.matrix.row(c)[k];
    }
    right = packed_matrix(turned.data(), b.rows(), b.cols());
  }
  kernels().dense.small_product({a.matrix.data, a.transposed ? 1 : a.matrix.stride,
                                 a.transposed ? a.matrix.stride : 1, right, out, accumulate});
}

TiledProduct::TiledProduct(const Factor& a, const Factor& b, Matrix out, bool accumulate,
                           size_t threads)
    : a_(a), b_(b), out_(out), accumulate_(accumulate) {
  if (out.rows == 0 || out.cols == 0) return;
  const size_t wanted = std::clamp<size_t>(out.rows * out.cols * a.cols() / least_tile_work, 1,
                                           threads == 1 ? 1 : threads * tiles_per_thread);
  // The BLAS repacks a factor for every tile that reads it, which square tiles do least.
  size_t best = SIZE_MAX;
  for (size_t down = wanted; down > 0; --down) {
    const size_t across = wanted / down;
    const size_t packing = down * out.cols + across * out.rows;
    if (down * across != wanted || packing >= best) continue;
    best = packing;
    tile_rows_ = tile_side(out.rows, down);
    tile_cols_ = tile_side(out.cols, across);
  }
  row_tiles_ = ceil_div(out.rows, tile_rows_);
  col_tiles_ = ceil_div(out.cols, tile_cols_);
}

Tile TiledProduct::compute(size_t index) const {
  const size_t row = index / col_tiles_ * tile_rows_;
  const size_t col = index % col_tiles_ * tile_cols_;
  const Tile tile = {row, std::min(out_.rows, row + tile_rows_), col,
                     std::min(out_.cols, col + tile_cols_)};
  multiply(a_.row_range(tile.row_begin, tile.row_end), b_.col_range(tile.col_begin, tile.col_end),
           tile.of(out_), accumulate_);
  return tile;
}

}  // namespace embertide
