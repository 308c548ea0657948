#pragma once

#include "embertide/base/buffer.h"
#include "embertide/base/thread_pool.h"
#include "embertide/compute/kernels.h"
#include "embertide/compute/vector_loops.h"
#include "embertide/nn/block.h"

namespace embertide {

class Device;

// Cuts the loops of a layer that needs the whole batch into blocks for the threads. The cut depends
// on shapes alone, and the blocks' sums are added in order, so results repeat exactly.
class RowCutter {
 public:
  explicit RowCutter(ThreadPool& threads) : threads_(threads) {}

  ThreadPool& threads() const { return threads_; }
  void bind(const Frame& frame);
  void each_block(size_t rows, FunctionRef<void(Range)> task) const;
  // Runs `task` on each block with `width` zeros to add to, and returns the totals.
  const float* sum_blocks(size_t width, FunctionRef<void(Range, float* sums)> task);

 private:
  ThreadPool& threads_;
  size_t rows_ = 0;
  size_t block_rows_ = 1;
  Buffer<float> sums_;
};

// The loops of a layer on the CPU, each compiled for every instruction-set level. DeviceBlock has
// the same ones. A functor may read and write the place that it is called for, and read what no
// call of that loop writes.
class CpuBlock : public BlockView {
 public:
  // With a `cutter`, the block is a whole batch, and fill() and sum_columns() use all threads.
  explicit CpuBlock(const Frame& frame, RowCutter* cutter = nullptr)
      : BlockView(frame), cutter_(cutter) {}

  // out[r][c] = value(r, c).
  template <typename Value>
  void fill(Matrix out, const Value& value) const {
    const auto task = [&](Range rows) { fill_rows(out, rows, value); };
    cutter_ != nullptr ? cutter_->each_block(out.rows, task) : task({0, out.rows});
  }
  template <typename Value>
  void fill(const Target& target, const Value& value) const {
    if (!target.wanted()) return;
    const Matrix out = target.matrix;
    target.accumulate ? fill(out, added_to(out, value)) : fill(out, value);
  }
  // For rows that hold vectors of `dim`: place k of vector i is value(r, i, k).
  template <typename Value>
  void fill_vectors(const Target& target, size_t dim, const Value& value) const {
    const size_t count = target.matrix.cols / dim;
    const auto loop = [&](auto accumulate) {
      each(target.matrix.rows, count, [=, out = target.matrix](size_t r, size_t i) {
        float* to = out.row(r) + i * dim;
        in_chunks(dim, [&](size_t first, auto width) {
#pragma omp simd
          for (size_t k = first; k < first + width; ++k)
            to[k] = accumulate ? to[k] + value(r, i, k) : value(r, i, k);
        });
      });
    };
    if (target.wanted()) target.accumulate ? loop(std::true_type()) : loop(std::false_type());
  }
  // Does nothing if `from` is the target.
  void copy(ConstMatrix from, const Target& target) const;

  // Calls body(r, i) for each of `count` items in each of the `rows`.
  template <typename Body>
  void each(size_t rows, size_t count, const Body& body) const {
    at_level(vector_bits_, [=] {
      for (size_t r = 0; r < rows; ++r) {
        for (size_t i = 0; i < count; ++i) body(r, i);
      }
    });
  }

  // The one column of `out` becomes the sum of value(r, c) over the `cols`.
  template <typename Value>
  void sum_rows(Matrix out, size_t cols, const Value& value) const {
    at_level(vector_bits_, [=] { sum_each_row(out, cols, value); });
  }
  // Sums value(r, c) over the block's rows, into `cols` places of `out` for each of the `values`.
  // `out` is within a parameter_gradient(), or anywhere for a whole batch.
  template <typename... Values>
  void sum_columns(float* out, size_t cols, const Values&... values) const {
    const auto task = [&](Range rows, float* sums) {
      Matrix same = {sums, rows.end, cols, 0};
      ((fill_rows(same, rows, added_to(same, values)), same.data += cols), ...);
    };
    const size_t width = sizeof...(Values) * cols;
    if (cutter_ != nullptr) {
      std::copy_n(cutter_->sum_blocks(width, task), width, out);
    } else {
      is_ragged() ? sum_by_sample(out, width, task) : task({0, rows()}, out);
    }
  }
  // out[r][c] is the sum of value(r, i, c), in order, for i from terms.begin(r) to terms.end(r).
  template <typename Terms, typename Value>
  void sum_terms(const Target& target, const Terms& terms, const Value& value) const {
    each(target.wanted() ? target.matrix.rows : 0, 1, [=](size_t r, size_t) {
      in_chunks(target.matrix.cols, [&]<size_t width>(size_t first, FixedWidth<width>) {
        float* out = target.matrix.row(r) + first;
        float sums[width] = {};
        if (target.accumulate) std::copy_n(out, width, sums);
        for (size_t i = terms.begin(r), end = terms.end(r); i < end; ++i) {
#pragma omp simd
          for (size_t c = 0; c < width; ++c) sums[c] += value(r, i, first + c);
        }
        std::copy_n(sums, width, out);
      });
    });
  }
  // Each row of the target starts with the product of that row's factors.
  void multiply_rows(const RowFactors& a, const RowFactors& b, const Target& target) const;
  // Sums those products over the block's rows, into a parameter_gradient().
  void sum_products(float* out, const RowFactors& a, const RowFactors& b) const;

  // For a whole batch. It makes S = a b' and calls `between`, which may change S, for some of its
  // rows at a time and on any thread. Then of_a = S b and of_b = S' a, unless they have no data.
  using Between = FunctionRef<void(const CpuBlock&, size_t first_row, Matrix scores)>;
  void through_products(ConstMatrix a, ConstMatrix b, Matrix of_a, Matrix of_b,
                        Between between) const;

  // Each is valid until it is next called, or the pass ends.
  Matrix scratch(size_t rows, size_t cols) const;
  Samples samples() const;

  // For losses, which have no frame.
  template <typename Body>
  static void each_row(Device* /*device*/, size_t rows, const Body& body) {
    for (size_t r = 0; r < rows; ++r) body(r);
  }

 private:
  // Each sample's rows are summed first, so that a device can share a lane between its threads.
  void sum_by_sample(float* out, size_t width, FunctionRef<void(Range, float* sums)> task) const;
  template <typename Value>
  static auto added_to(Matrix out, const Value& value) {
    return [=](size_t r, size_t c) { return out.row(r)[c] + value(r, c); };
  }
  template <typename Value>
  void fill_rows(Matrix out, Range rows, const Value& value) const {
    at_level(vector_bits_, [=] { fill_matrix(out.row_range(0, rows.end), value, rows.begin); });
  }

  RowCutter* cutter_;
  size_t vector_bits_ = kernels().vector_bits;
};

}  // namespace embertide
