#pragma once

// The product of bfloat16 cells on AMX, whose eight tiles hold up to 16 cache lines each. A panel's
// rows are already what a tile of the right factor holds. `Tiles` has the instructions, so that a
// test can put a model of them in their place.

#include <cstdint>

#include "embertide/compute/cpu/panel_product.h"

namespace embertide {
namespace {

inline constexpr size_t amx_side = 16;

// The operand of LDTILECFG.
struct alignas(64) TileShapes {
  uint8_t palette = 1;
  uint8_t reserved[15] = {};
  uint16_t row_bytes[16] = {};
  uint8_t rows[16] = {};

  void set(size_t tile, size_t height, size_t cells) {
    if (height == 0 || cells == 0) return;
    rows[tile] = static_cast<uint8_t>(height);
    row_bytes[tile] = static_cast<uint16_t>(cells * sizeof(float));
  }
};

// Tiles 0 to 3 hold the sums of a square of two by two, 4 and 5 its rows of `a`, and 6 and 7 its
// panels.
inline TileShapes square_shapes(size_t height, size_t width) {
  const size_t heights[] = {smaller(height, amx_side), height - smaller(height, amx_side)};
  const size_t widths[] = {smaller(width, amx_side), width - smaller(width, amx_side)};
  TileShapes shapes;
  for (size_t i = 0; i < 2; ++i) {
    for (size_t j = 0; j < 2; ++j) shapes.set(2 * i + j, heights[i], widths[j]);
    shapes.set(4 + i, heights[i], amx_side);
    shapes.set(6 + i, amx_side, widths[i]);
  }
  return shapes;
}

template <int value>
struct TileNumber {
  static constexpr int number = value;
};

template <typename Tiles>
void multiply_square(const PanelProduct& p) {
  const bool tall = p.out.rows > amx_side;
  const bool wide = p.out.cols > amx_side;
  const auto each_sum = [&](const auto& body) {
    body(TileNumber<0>(), p.out.row(0));
    if (wide) body(TileNumber<1>(), p.out.row(0) + amx_side);
    if (tall) body(TileNumber<2>(), p.out.row(amx_side));
    if (tall && wide) body(TileNumber<3>(), p.out.row(amx_side) + amx_side);
  };
  each_sum([&]<int tile>(TileNumber<tile>, const float* out) {
    p.accumulate ? Tiles::template load<tile>(out, p.out.stride) : Tiles::template clear<tile>();
  });
  for (size_t k = 0; k < p.a.cols; k += amx_side) {
    Tiles::template load<4>(p.a.row(0) + k, p.a.stride);
    Tiles::template load<6>(p.line(0, k), p.row_step);
    if (wide) Tiles::template load<7>(p.line(1, k), p.row_step);
    if (tall) Tiles::template load<5>(p.a.row(amx_side) + k, p.a.stride);
    each_sum([]<int tile>(TileNumber<tile>, const float*) {
      Tiles::template multiply_add<tile, 4 + tile / 2, 6 + tile % 2>();
    });
  }
  each_sum([&]<int tile>(TileNumber<tile>, float* out) {
    Tiles::template store<tile>(out, p.out.stride);
  });
}

// For an output that squares of one shape cover.
template <typename Tiles>
void multiply_squares(const PanelProduct& p) {
  if (p.out.rows == 0 || p.out.cols == 0) return;
  const size_t height = smaller(p.out.rows, 2 * amx_side);
  const size_t width = smaller(p.out.cols, 2 * amx_side);
  Tiles::configure(square_shapes(height, width));
  for (size_t column = 0; column < p.out.cols; column += width) {
    for (size_t row = 0; row < p.out.rows; row += height)
      multiply_square<Tiles>(p.col_range(column, column + width).row_range(row, row + height));
  }
}

template <typename Tiles>
void amx_product(const PanelProduct& p) {
  const size_t rows = p.out.rows - p.out.rows % (2 * amx_side);
  const size_t cols = p.out.cols - p.out.cols % (2 * amx_side);
  const PanelProduct sides[] = {p.col_range(0, cols), p.col_range(cols, p.out.cols)};
  for (const PanelProduct& side : sides) {
    multiply_squares<Tiles>(side.row_range(0, rows));
    multiply_squares<Tiles>(side.row_range(rows, p.out.rows));
  }
  Tiles::release();  // or each switch of threads would save them
}

}  // namespace
}  // namespace embertide
