#pragma once

#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cstring>

#include "embertide/compute/cpu/amx_product.h"

namespace embertide {
namespace {

// The nearest bfloat16, with ties to even.
inline float to_bfloat(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::bit_cast<float>((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000);
}

// AMX's instructions as Intel's manual gives them. What would fault there fails the test.
struct ModelledTiles {
  static inline thread_local TileShapes shapes;
  static inline thread_local std::array<std::array<std::array<uint32_t, 16>, 16>, 8> tiles;

  static size_t cells(size_t tile) { return shapes.row_bytes[tile] / 4; }
  static size_t rows(size_t tile) {
    EXPECT_GT(shapes.rows[tile], 0) << "tile " << tile << " is not configured";
    return shapes.rows[tile];
  }

  static void configure(const TileShapes& given) {
    static_assert(sizeof given == 64 && offsetof(TileShapes, rows) == 48);
    for (size_t i = 0; i < 16; ++i) {
      ASSERT_EQ(given.rows[i] == 0, given.row_bytes[i] == 0);
      ASSERT_TRUE(given.rows[i] <= (i < 8 ? 16 : 0) && given.row_bytes[i] <= 64);
    }
    shapes = given;
    tiles = {};
  }
  static void release() { shapes = {}; }
  template <size_t tile>
  static void clear() {
    std::fill_n(tiles[tile].begin(), rows(tile), std::array<uint32_t, 16>());
  }
  template <size_t tile>
  static void load(const float* from, size_t stride) {
    for (size_t r = 0; r < rows(tile); ++r)
      std::memcpy(tiles[tile][r].data(), from + r * stride, shapes.row_bytes[tile]);
  }
  template <size_t tile>
  static void store(float* to, size_t stride) {
    for (size_t r = 0; r < rows(tile); ++r)
      std::memcpy(to + r * stride, tiles[tile][r].data(), shapes.row_bytes[tile]);
  }
  template <size_t sums, size_t a, size_t b>
  static void multiply_add() {
    ASSERT_TRUE(rows(sums) == rows(a) && cells(a) == rows(b) && cells(sums) == cells(b));
    const auto low = [](uint32_t cell) { return std::bit_cast<float>(cell << 16); };
    const auto high = [](uint32_t cell) { return std::bit_cast<float>(cell & 0xFFFF0000); };
    for (size_t r = 0; r < shapes.rows[sums]; ++r) {
      for (size_t c = 0; c < cells(sums); ++c) {
        auto sum = std::bit_cast<float>(tiles[sums][r][c]);
        for (size_t k = 0; k < cells(a); ++k) {
          const uint32_t left = tiles[a][r][k];
          const uint32_t right = tiles[b][k][c];
          sum += low(left) * low(right) + high(left) * high(right);
        }
        tiles[sums][r][c] = std::bit_cast<uint32_t>(sum);
      }
    }
  }
};

template <bool inner_rows>
void pack_plainly(const Factor& values, Matrix cells) {
  const auto bits = [&](size_t r, size_t c) {
    if (r >= values.rows() || c >= values.cols()) return 0U;
    return std::bit_cast<uint32_t>(
        to_bfloat(values.transposed ? values.matrix.row(c)[r] : values.matrix.row(r)[c]));
  };
  for (size_t r = 0; r < cells.rows; ++r) {
    for (size_t c = 0; c < cells.cols; ++c) {
      cells.row(r)[c] =
          std::bit_cast<float>(inner_rows ? bits(2 * r, c) >> 16 | bits(2 * r + 1, c)
                                          : bits(r, 2 * c) >> 16 | bits(r, 2 * c + 1));
    }
  }
}

inline constexpr ProductKernels modelled_amx_products = {.name = "modelled AMX",
                                                         .cell_values = 2,
                                                         .depth_unit = amx_side,
                                                         .pack = pack_plainly<true>,
                                                         .pack_rows = pack_plainly<false>,
                                                         .multiply = amx_product<ModelledTiles>};

}  // namespace
}  // namespace embertide
