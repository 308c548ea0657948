#include "embertide/nn/cpu_block.h"

#include "embertide/compute/product.h"

namespace embertide {

void RowCutter::bind(const Frame& frame) {
  rows_ = frame.output.rows;
  block_rows_ = rows_in_a_run(frame);
}

void RowCutter::each_block(size_t rows, FunctionRef<void(Range)> task) const {
  threads_.run_ranges(rows, block_rows_, [&](size_t begin, size_t end) { task({begin, end}); });
}

const float* RowCutter::sum_blocks(size_t width, FunctionRef<void(Range, float*)> task) {
  const size_t blocks = ceil_div(rows_, block_rows_);
  const size_t stride = round_up(width, 16);
  sums_.resize((blocks + 1) * stride);
  const Matrix sums = {sums_.data(), blocks + 1, width, stride};
  each_block(rows_, [&](Range rows) {
    float* own = sums.row(rows.begin / block_rows_ + 1);
    std::fill_n(own, width, 0.0F);
    task(rows, own);
  });
  std::fill_n(sums.data, width, 0.0F);
  kernels().dense.copy(sums.row_range(1, sums.rows), {sums.data, blocks, width, 0}, true);
  return sums.data;
}

void CpuBlock::sum_by_sample(float* out, size_t width,
                             FunctionRef<void(Range, float*)> task) const {
  thread_local Buffer<float> own;
  const std::span<const uint32_t> starts = offsets();
  for (size_t sample = 0; sample + 1 < starts.size(); ++sample) {
    own.assign(width, 0);
    task({starts[sample] - starts[0], starts[sample + 1] - starts[0]}, own.data());
    kernels().dense.copy(packed_matrix(own.data(), 1, width), packed_matrix(out, 1, width), true);
  }
}

void CpuBlock::copy(ConstMatrix from, const Target& target) const {
  if (!target.wanted() || from.data == target.matrix.data) return;
  kernels().dense.copy(from, target.matrix, target.accumulate);
}

void CpuBlock::multiply_rows(const RowFactors& a, const RowFactors& b, const Target& target) const {
  for (size_t r = 0; target.wanted() && r < target.matrix.rows; ++r) {
    const Matrix out = packed_matrix(target.matrix.row(r), a.first.rows(), b.first.cols());
    multiply_small(a.of_row(r), b.of_row(r), out, target.accumulate);
  }
}

void CpuBlock::sum_products(float* out, const RowFactors& a, const RowFactors& b) const {
  multiply_rows(a, b, {{out, rows(), a.first.rows() * b.first.cols(), 0}, true});
}

Matrix CpuBlock::scratch(size_t rows, size_t cols) const {
  thread_local Buffer<float> values;
  values.resize(std::max<size_t>(rows * cols, 1));
  return packed_matrix(values.data(), rows, cols);
}

Samples CpuBlock::samples() const {
  thread_local Buffer<uint32_t> owners;
  const std::span<const uint32_t> starts = offsets();
  owners.resize(starts.back() - starts.front());
  const Samples all = {starts.data(), owners.data(), starts.size() - 1};
  for (uint32_t sample = 0; sample < all.count; ++sample)
    std::fill_n(owners.data() + all.begin(sample), all.length(sample), sample);
  return all;
}

}  // namespace embertide
