#pragma once

#include "embertide/base/function_ref.h"
#include "embertide/compute/device_memory.h"
#include "embertide/cuda/launch.h"
#include "embertide/nn/block.h"

namespace embertide {

// What one layer's loops work in.
struct DeviceRoom {
  explicit DeviceRoom(Backend& own)
      : backend(own), scratch(own), partial(own), owners(own), pairs(own) {}

  Backend& backend;
  DeviceMemory scratch;
  DeviceMemory partial;
  DeviceMemory owners;
  DeviceMemory pairs;
};

// The loops that CpuBlock describes, as launches. The block is always the whole batch. Sums run in
// an order that the shapes settle, so they repeat exactly.
class DeviceBlock : public BlockView {
 public:
  DeviceBlock(const Frame& frame, DeviceRoom& room) : BlockView(frame), room_(&room) {}

  template <typename Body>
  void each(size_t rows, size_t count, const Body& body) const {
    launch(room_->backend, rows * count, ET_KERNEL(size_t i) { body(i / count, i % count); });
  }
  template <typename Body>
  static void each_row(Device* device, size_t rows, const Body& body) {
    launch(dynamic_cast<Backend&>(*device), rows, body);
  }

  template <typename Value>
  void fill(const Target& target, const Value& value) const {
    if (!target.wanted()) return;
    each(
        target.matrix.rows, target.matrix.cols,
        ET_KERNEL(size_t r, size_t c) { target.put(r, c, value(r, c)); });
  }
  template <typename Value>
  void fill(Matrix out, const Value& value) const {
    fill(Target{out}, value);
  }
  template <typename Value>
  void fill_vectors(const Target& target, size_t dim, const Value& value) const {
    fill(target, ET_KERNEL(size_t r, size_t c) { return value(r, c / dim, c % dim); });
  }
  void copy(ConstMatrix from, const Target& target) const {
    if (from.data == target.matrix.data) return;
    fill(target, ET_KERNEL(size_t r, size_t c) { return from.row(r)[c]; });
  }

  template <typename Terms, typename Value>
  void sum_terms(const Target& target, const Terms& terms, const Value& value) const {
    fill(
        target, ET_KERNEL(size_t r, size_t c) {
          float sum = 0;
          for (size_t i = terms.begin(r); i < terms.end(r); ++i) sum += value(r, i, c);
          return sum;
        });
  }
  // These two first make partial sums, so that neighbouring threads read neighbouring values.
  template <typename Value>
  void sum_rows(Matrix out, size_t cols, const Value& value) const {
    const Matrix parts = partial(out.rows, 32);
    fill(
        parts, ET_KERNEL(size_t r, size_t part) {
          float sum = 0;
          for (size_t c = part; c < cols; c += parts.cols) sum += value(r, c);
          return sum;
        });
    add_up(out, parts.data, parts.cols, parts.stride, 1);
  }
  template <typename Value>
  void sum_columns(float* out, size_t cols, const Value& value) const {
    const Matrix parts = partial(128, cols);
    const size_t count = rows();
    fill(
        parts, ET_KERNEL(size_t part, size_t c) {
          float sum = 0;
          for (size_t r = part; r < count; r += parts.rows) sum += value(r, c);
          return sum;
        });
    add_up(packed_matrix(out, 1, cols), parts.data, parts.rows, 0, parts.stride);
  }
  template <typename... Values>
  void sum_columns(float* out, size_t cols, const Values&... values) const {
    ((sum_columns(out, cols, values), out += cols), ...);
  }
  // Public only for nvcc. The `count` parts of a sum are `apart`, and rows' are `down`.
  void add_up(Matrix out, const float* parts, size_t count, size_t down, size_t apart) const {
    sum_terms(
        {out}, FixedTerms{count},
        ET_KERNEL(size_t r, size_t i, size_t c) { return parts[r * down + i * apart + c]; });
  }

  void multiply_rows(const RowFactors& a, const RowFactors& b, const Target& target) const {
    const size_t cols = b.first.cols();
    Target out = target;
    out.matrix.cols = a.first.rows() * cols;
    sum_terms(
        out, FixedTerms{a.first.cols()}, ET_KERNEL(size_t r, size_t k, size_t c) {
          return a.at(r, c / cols, k) * b.at(r, k, c % cols);
        });
  }
  void sum_products(float* out, const RowFactors& a, const RowFactors& b) const {
    const size_t cols = b.first.cols();
    const size_t depth = a.first.cols();
    sum_columns(
        out, a.first.rows() * cols, ET_KERNEL(size_t r, size_t c) {
          float sum = 0;
          for (size_t k = 0; k < depth; ++k) sum += a.at(r, c / cols, k) * b.at(r, k, c % cols);
          return sum;
        });
  }

  void through_products(ConstMatrix a, ConstMatrix b, Matrix of_a, Matrix of_b,
                        FunctionRef<void(const DeviceBlock&, size_t, Matrix)> between) const {
    if (a.rows == 0) return fill(of_b, ET_KERNEL(size_t, size_t) { return 0.0F; });
    const Matrix scores = packed_matrix(room_->pairs.floats(a.rows * b.rows), a.rows, b.rows);
    room_->backend.multiply({a}, {b, true}, scores, false);
    between(*this, 0, scores);
    if (of_a.data != nullptr) room_->backend.multiply({scores}, {b}, of_a, false);
    if (of_b.data != nullptr) room_->backend.multiply({scores, true}, {a}, of_b, false);
  }

  Matrix scratch(size_t rows, size_t cols) const {
    return packed_matrix(room_->scratch.floats(rows * cols), rows, cols);
  }
  Samples samples() const {
    auto* owners = reinterpret_cast<uint32_t*>(room_->owners.floats(input(0).rows));
    const Samples all = {offsets().data(), owners, offsets().size() - 1};
    launch(
        room_->backend, input(0).rows, ET_KERNEL(size_t r) {
          const auto start = [&](size_t sample) { return all.offsets[sample]; };
          owners[r] = static_cast<uint32_t>(place_of(r, all.count, start));
        });
    return all;
  }

 private:
  Matrix partial(size_t rows, size_t cols) const {
    return packed_matrix(room_->partial.floats(rows * cols), rows, cols);
  }

  DeviceRoom* room_;
};

using Block = DeviceBlock;

}  // namespace embertide
