// CpuBlock::through_products. A tile of scores stays in the cache between its three products.

#include "embertide/compute/product.h"
#include "embertide/nn/cpu_block.h"

namespace embertide {
namespace {

constexpr size_t pair_tile_rows = 60;
// Each lane has its own sums for all of `b`, which must be added up.
constexpr size_t most_pair_lanes = 32;
constexpr size_t usual_pair_lanes = 8;

}  // namespace

void CpuBlock::through_products(ConstMatrix a, ConstMatrix b, Matrix of_a, Matrix of_b,
                                Between between) const {
  thread_local PackedPanels rooms[2];
  thread_local Buffer<float> all_sums;
  PackedPanels* packed = &rooms[0];  // the caller's, on any thread
  ThreadPool& threads = cutter_->threads();
  const ProductKernels& products = kernels().products;
  threads.run(2, [&](size_t i) { packed[i].assign(products, {b, i == 0}); });

  const size_t lanes = std::min(std::clamp(a.rows / 256, usual_pair_lanes, most_pair_lanes),
                                ceil_div(a.rows, pair_tile_rows));
  const size_t stride = padded_stride(b.rows);
  all_sums.clear();
  const Matrix sums = {all_sums.extend(lanes * b.cols * stride), lanes * b.cols, b.rows, stride};
  CpuBlock alone = *this;
  alone.cutter_ = nullptr;
  threads.run(lanes, [&](size_t lane) {
    thread_local Buffer<float> room;
    room.resize(pair_tile_rows * stride);
    const Range own = {a.rows * lane / lanes, a.rows * (lane + 1) / lanes};
    const size_t height = round_up(ceil_div(own.size(), ceil_div(own.size(), pair_tile_rows)), 6);
    for (size_t first = own.begin; first < own.end; first += height) {
      const ConstMatrix rows = a.row_range(first, std::min(first + height, own.end));
      const Matrix scores = {room.data(), rows.rows, b.rows, stride};
      packed[0].multiply(rows, scores, false);
      between(alone, first, scores);
      if (of_a.data != nullptr)
        packed[1].multiply(scores, of_a.row_range(first, first + rows.rows), false);
      if (of_b.data == nullptr) continue;
      multiply_transposed(products, rows, scores,
                          sums.row_range(lane * b.cols, (lane + 1) * b.cols), first > own.begin);
    }
  });

  threads.run_ranges(of_b.data != nullptr ? b.rows : 0, 128, [&](size_t begin, size_t end) {
    const Matrix part = sums.col_range(begin, end);
    for (size_t lane = 1; lane < lanes; ++lane) {
      kernels().dense.copy(part.row_range(lane * b.cols, (lane + 1) * b.cols),
                           part.row_range(0, b.cols), true);
    }
    alone.fill(of_b.row_range(begin, end),
               [=](size_t r, size_t c) { return lanes > 0 ? part.row(c)[r] : 0; });
  });
}

}  // namespace embertide
