#pragma once

#include <cstddef>

#include "embertide/compute/blas.h"

namespace embertide {

struct Tile {
  size_t row_begin, row_end, col_begin, col_end;

  template <typename T>
  MatrixView<T> of(MatrixView<T> matrix) const {
    return matrix.row_range(row_begin, row_end).col_range(col_begin, col_end);
  }
};

// Like multiply(), for factors so small that the BLAS would spend longer starting than multiplying.
void multiply_small(const Factor& a, const Factor& b, Matrix out, bool accumulate);

// A matrix product, cut into tiles of its output that threads can compute independently. The cut
// depends only on the shapes and on `threads`, so results repeat exactly.
class TiledProduct {
 public:
  TiledProduct(const Factor& a, const Factor& b, Matrix out, bool accumulate, size_t threads);

  size_t tiles() const { return row_tiles_ * col_tiles_; }
  // Computes one tile and returns its place.
  Tile compute(size_t index) const;

 private:
  Factor a_;
  Factor b_;
  Matrix out_;
  bool accumulate_;
  size_t tile_rows_ = 0;
  size_t tile_cols_ = 0;
  size_t row_tiles_ = 0;
  size_t col_tiles_ = 0;
};

}  // namespace embertide
