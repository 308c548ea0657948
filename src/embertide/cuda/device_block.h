#pragma once

#include "embertide/base/function_ref.h"
#include "embertide/base/memory.h"
#include "embertide/compute/device_memory.h"
#include "embertide/compute/vector_loops.h"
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

// The loops that CpuBlock describes, as launches. The block is always the whole batch.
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
  // These two add in the CPU's order, so the same terms give the same bits.
  template <typename Value>
  void sum_rows(Matrix out, size_t cols, const Value& value) const {
    const Matrix lanes = partial(out.rows, sum_lanes);
    const size_t whole = cols / sum_lanes * sum_lanes;
    fill(
        lanes, ET_KERNEL(size_t r, size_t lane) {
          return serial_sum(lane, whole, sum_lanes, [&](size_t c) { return value(r, c); });
        });
    each(
        out.rows, 1, ET_KERNEL(size_t r, size_t) {
          const float rest = serial_sum(whole, cols, 1, [&](size_t c) { return value(r, c); });
          *out.row(r) = add_lanes(rest, lanes.row(r));
        });
  }
  template <typename Value>
  void sum_columns(float* out, size_t cols, const Value& value) const {
    const size_t lane = frame().lane_samples;
    if (lane == 0 || !is_ragged()) {
      const size_t run = lane > 0 ? lane : rows_in_a_run(frame());
      return sum_runs(out, partial(ceil_div(rows(), run), cols), rows(), run, value);
    }
    const Samples all = {offsets().data(), nullptr, offsets().size() - 1};
    const Matrix room = partial(all.count + ceil_div(all.count, lane), cols);
    const Matrix own = room.row_range(0, all.count);
    sum_terms({own}, all, ET_KERNEL(size_t, size_t r, size_t c) { return value(r, c); });
    sum_runs(
        out, room.row_range(all.count, room.rows), all.count, lane,
        ET_KERNEL(size_t sample, size_t c) { return own.row(sample)[c]; });
  }
  template <typename... Values>
  void sum_columns(float* out, size_t cols, const Values&... values) const {
    ((sum_columns(out, cols, values), out += cols), ...);
  }
  // Public only for nvcc. Each row of `parts` takes a `run` of the terms, and `out` those rows.
  template <typename Value>
  void sum_runs(float* out, Matrix parts, size_t terms, size_t run, const Value& value) const {
    fill(
        parts, ET_KERNEL(size_t part, size_t c) {
          const size_t end = (part + 1) * run < terms ? (part + 1) * run : terms;
          return serial_sum(part * run, end, 1, [&](size_t r) { return value(r, c); });
        });
    fill(
        packed_matrix(out, 1, parts.cols), ET_KERNEL(size_t, size_t c) {
          return serial_sum(0, parts.rows, 1, [&](size_t part) { return parts.row(part)[c]; });
        });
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
  Matrix partial(size_t rows, size_t cols) const {
    return packed_matrix(room_->partial.floats(rows * cols), rows, cols);
  }

  DeviceRoom* room_;
};

using Block = DeviceBlock;

}  // namespace embertide
