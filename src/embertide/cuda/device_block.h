#pragma once

#include "embertide/base/function_ref.h"
#include "embertide/base/memory.h"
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
          return serial_sum(terms.begin(r), terms.end(r), 1,
                            [&](size_t i) { return value(r, i, c); });
        });
  }
  // These two are trees. Partial sums interleave, so that neighbouring threads read neighbouring
  // values.
  template <typename Value>
  void sum_rows(Matrix out, size_t cols, const Value& value) const {
    const size_t count = std::max<size_t>(ceil_div(cols, tree_terms), 32);
    const Matrix parts = partial(out.rows, count, out.rows * tree_room(count));
    fill(
        parts, ET_KERNEL(size_t r, size_t part) {
          return serial_sum(part, cols, count, [&](size_t c) { return value(r, c); });
        });
    add_up(out, parts.data, count, count, 1);
  }
  template <typename Value>
  void sum_columns(float* out, size_t cols, const Value& value) const {
    const size_t all = rows();
    const size_t count = ceil_div(all, tree_terms);
    const Matrix parts = partial(count, cols, cols * tree_room(count));
    fill(
        parts, ET_KERNEL(size_t part, size_t c) {
          return serial_sum(part, all, count, [&](size_t r) { return value(r, c); });
        });
    add_up({out, cols, 1, 1}, parts.data, count, 1, cols);
  }
  template <typename... Values>
  void sum_columns(float* out, size_t cols, const Values&... values) const {
    ((sum_columns(out, cols, values), out += cols), ...);
  }
  // Public only for nvcc. Each value of the column `out` has `count` parts, which are `apart`, and
  // start `down` from the last value's. The further levels go after them.
  void add_up(Matrix out, float* parts, size_t count, size_t down, size_t apart) const {
    const size_t groups = std::max<size_t>(ceil_div(count, tree_terms), 1);
    float* next = groups > 1 ? parts + out.rows * count : out.data;
    const size_t stride = groups > 1 ? 1 : out.stride;
    const size_t sums = out.rows;
    each(
        groups, sums, ET_KERNEL(size_t group, size_t i) {
          next[group * sums + i * stride] = serial_sum(
              group, count, groups, [&](size_t k) { return parts[i * down + k * apart]; });
        });
    if (groups > 1) add_up(out, next, groups, 1, sums);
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
          return serial_sum(0, depth, 1,
                            [&](size_t k) { return a.at(r, c / cols, k) * b.at(r, k, c % cols); });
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
  Matrix partial(size_t rows, size_t cols, size_t further) const {
    return packed_matrix(room_->partial.floats(rows * cols + further), rows, cols);
  }

  DeviceRoom* room_;
};

using Block = DeviceBlock;

}  // namespace embertide
