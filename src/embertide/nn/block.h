#pragma once

// What a layer sees of a batch. CpuBlock and DeviceBlock add the loops that it runs there.

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "embertide/base/memory.h"
#include "embertide/compute/matrix.h"

namespace embertide {

// A matrix to write. Loops leave out one that is not wanted.
struct Target {
  Matrix matrix;            // no data if nothing needs it
  bool accumulate = false;  // add to it, since another layer has written it already

  bool wanted() const { return matrix.data != nullptr; }
  ET_INLINE void put(size_t r, size_t c, float value) const {
    matrix.row(r)[c] = accumulate ? matrix.row(r)[c] + value : value;
  }
};

// One layer's tensors for some samples, in the memory of the side that runs it.
struct Frame {
  bool training = false;
  uint64_t stream = 0;     // random numbers for this layer and step
  uint64_t first_row = 0;  // the place of the output's row 0 in the global batch
  // If the first input is ragged: where each sample's rows start, and the end.
  std::span<const uint32_t> offsets;
  std::vector<bool> ragged;  // for each input, and then the output

  std::vector<ConstMatrix> inputs;
  std::vector<ConstMatrix> parameters;
  Matrix output;
  Matrix output_gradient;
  std::vector<Target> input_gradients;
  std::vector<Matrix> parameter_gradients;
  Matrix saved;
  const uint32_t* table = nullptr;
  // On a device, which sums as the CPU's lanes do. It is 0 for a layer that needs the whole batch.
  size_t lane_samples = 0;
};

struct Range {
  size_t begin = 0;
  size_t end = 0;

  size_t size() const { return end - begin; }
};

// For a layer that needs the whole batch: the rows that are summed together, before those sums are.
inline size_t rows_in_a_run(const Frame& frame) {
  const size_t width = std::max(frame.output.cols, frame.inputs[0].cols);
  return std::max(std::min<size_t>(ceil_div(16384, width), 256), ceil_div(frame.output.rows, 128));
}

// A block's samples, and the rows that each has in its ragged tensors.
struct Samples {
  const uint32_t* offsets;
  const uint32_t* owners;
  size_t count;

  ET_INLINE size_t begin(size_t sample) const { return offsets[sample] - offsets[0]; }
  ET_INLINE size_t end(size_t sample) const { return begin(sample + 1); }
  ET_INLINE size_t length(size_t sample) const { return offsets[sample + 1] - offsets[sample]; }
  ET_INLINE size_t of_row(size_t row) const { return owners[row]; }
};

// For sum_terms(), in place of Samples: every row has terms 0 to `count` - 1.
struct FixedTerms {
  size_t count;

  ET_INLINE size_t begin(size_t /*row*/) const { return 0; }
  ET_INLINE size_t end(size_t /*row*/) const { return count; }
};

// A factor of `rows` by `cols` within each row of a matrix.
struct RowFactors {
  RowFactors(ConstMatrix all, size_t rows, size_t cols, bool transposed = false)
      : first{packed_matrix(all.data, rows, cols), transposed}, step(all.stride) {}
  // The same one for every row.
  explicit RowFactors(ConstMatrix shared) : first{shared}, step(0) {}

  Factor of_row(size_t r) const {
    Factor factor = first;
    factor.matrix.data += r * step;
    return factor;
  }
  ET_INLINE float at(size_t r, size_t i, size_t k) const {
    return (first.transposed ? first.matrix.row(k) + i : first.matrix.row(i) + k)[r * step];
  }
  RowFactors turned() const {
    RowFactors other = *this;
    other.first.transposed = !first.transposed;
    return other;
  }
  RowFactors col_range(size_t begin, size_t end) const {
    RowFactors other = *this;
    other.first = first.col_range(begin, end);
    return other;
  }

  Factor first;
  size_t step;
};

// Some rows of a frame. Each of its matrices starts at the block's first row.
class BlockView {
 public:
  // All of them.
  explicit BlockView(const Frame& frame)
      : frame_(&frame),
        samples_{0, frame.offsets.empty() ? frame.output.rows : frame.offsets.size() - 1},
        ragged_{0, frame.inputs[0].rows} {}

  size_t rows() const { return output().rows; }
  bool training() const { return frame_->training; }
  uint64_t stream() const { return frame_->stream; }
  uint64_t first_row() const { return frame_->first_row + range(frame_->inputs.size()).begin; }

  ConstMatrix input(size_t index) const { return cut(frame_->inputs[index], index); }
  ConstMatrix parameter(size_t index) const { return frame_->parameters[index]; }
  Matrix output() const { return cut(frame_->output, frame_->inputs.size()); }
  // See Layer::saved_width(). The second is for a layer that needs the whole batch.
  Matrix saved() const { return cut(frame_->saved, 0); }
  float* saved_once() const { return frame_->saved.data; }
  const uint32_t* table() const { return frame_->table; }

  // The layer may overwrite it.
  Matrix output_gradient() const { return cut(frame_->output_gradient, frame_->inputs.size()); }
  Target input_gradient(size_t index) const {
    const Target& whole = frame_->input_gradients[index];
    return whole.wanted() ? Target{cut(whole.matrix, index), whole.accumulate} : whole;
  }
  // Where sum_columns() puts this block's share. Only a whole batch may write it otherwise.
  float* parameter_gradient(size_t index) const { return frame_->parameter_gradients[index].data; }

  // For plans. The second range is that of the ragged tensors.
  void narrow(Range samples, Range ragged) {
    samples_ = samples;
    ragged_ = ragged;
  }

 protected:
  const Frame& frame() const { return *frame_; }
  bool is_ragged() const { return frame_->ragged.front() && frame_->ragged.back(); }
  std::span<const uint32_t> offsets() const {
    return frame_->offsets.subspan(samples_.begin, samples_.end - samples_.begin + 1);
  }

 private:
  Range range(size_t tensor) const { return frame_->ragged[tensor] ? ragged_ : samples_; }
  template <typename T>
  MatrixView<T> cut(MatrixView<T> whole, size_t tensor) const {
    const Range own = range(tensor);
    return whole.row_range(own.begin, own.end);
  }

  const Frame* frame_;
  Range samples_;
  Range ragged_;
};

}  // namespace embertide
