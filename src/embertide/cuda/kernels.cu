// The kernels of tables and optimizers.

#include <cmath>

#include "embertide/cuda/launch.h"

namespace embertide {
namespace {

template <typename Run>
ET_ON_DEVICE const Run& run_of(const Runs<Run>& job, size_t item) {
  return job.runs[place_of(item, job.count, [&](size_t i) { return job.runs[i].first_item; })];
}

ET_ON_DEVICE void update_one(const Update& update, float gradient, float* weight, float* state,
                             size_t stride) {
  with_math(update.rule, [&](auto math) {
    update_value<decltype(math)>(update, gradient, weight, state, stride);
  });
}

}  // namespace

void Backend::stage_rows(float* const* rows, Matrix staged, bool swap) {
  const auto move = ET_KERNEL(size_t item) {
    float& value = rows[item / staged.cols][item % staged.cols];
    const float old = value;
    if (swap) value = staged.data[item];
    staged.data[item] = old;
  };
  launch(*this, staged.rows * staged.cols, move, Stream::copy);
}

void Backend::gather(const DeviceGather& job) {
  launch(
      *this, job.fields.items, ET_KERNEL(size_t item) {
        const DeviceField& field = run_of(job.fields, item);
        const size_t bag = (item - field.first_item) / field.out.cols;
        const size_t column = (item - field.first_item) % field.out.cols;
        const auto value = [&](size_t id) {
          const float* row = job.rows[field.keys[id]];
          return row != nullptr ? row[column] : 0.0F;
        };
        if (field.offsets == nullptr) {
          field.out.row(bag)[column] = value(bag);
          return;
        }
        float sum = 0;
        for (size_t id = field.offsets[bag]; id < field.offsets[bag + 1]; ++id) {
          sum += (field.scales != nullptr ? field.scales[id] : 1) * value(id);
        }
        field.out.row(bag)[column] = sum;
      });
}

void Backend::sum_gradients(const DeviceSums& job) {
  launch(
      *this, job.parts.items, ET_KERNEL(size_t item) {
        const DeviceSumPart& part = run_of(job.parts, item);
        const size_t key = part.first_key + (item - part.first_item) / part.dim;
        const size_t column = (item - part.first_item) % part.dim;
        const size_t end = job.ends[key];
        float sum = 0;
        for (size_t term = key > part.first_key ? job.ends[key - 1] : key; term < end; ++term) {
          sum += job.scales[term] * job.gradients[term][column];
        }
        job.sums[item] = sum;
      });
}

void Backend::update_rows(const Runs<DeviceRowUpdate>& job) {
  launch(
      *this, job.items, ET_KERNEL(size_t item) {
        const DeviceRowUpdate& part = run_of(job, item);
        const size_t own = item - part.first_item;
        const bool rowwise = part.update.rule == UpdateRule::rowwise_adagrad;
        float* row = part.rows[rowwise ? own : own / part.dim];
        if (row == nullptr) return;
        if (rowwise) {
          update_rowwise(part.update, row, part.gradients + own * part.dim, part.dim);
        } else {
          float* weight = row + own % part.dim;
          update_one(part.update, part.gradients[own], weight, weight + part.dim, part.dim);
        }
      });
}

void Backend::update_weights(const DeviceWeightUpdate& job) {
  launch(
      *this, job.count, ET_KERNEL(size_t i) {
        if (i >= job.trained) {
          job.weights[i] += job.gradients[i];
        } else {
          update_one(job.update, job.gradients[i], job.weights + i, job.weights + job.count + i,
                     job.trained);
        }
      });
}

void Backend::survey(std::span<const float> values, float limit, float* sums) {
  const float* data = values.data();
  const size_t count = values.size();
  launch(
      *this, count < survey_sums ? count : survey_sums, ET_KERNEL(size_t lane) {
        float sum = sums[lane];
        for (size_t i = lane; i < count; i += survey_sums) {
          sum += ::fabsf(data[i]) <= limit ? data[i] * data[i] : NAN;
        }
        sums[lane] = sum;
      });
}

void Backend::scale(ConstMatrix in, float factor, Matrix out) {
  launch(
      *this, out.rows * out.cols, ET_KERNEL(size_t item) {
        const size_t r = item / out.cols;
        const size_t c = item % out.cols;
        out.row(r)[c] = in.row(r)[c] * factor;
      });
}

}  // namespace embertide
