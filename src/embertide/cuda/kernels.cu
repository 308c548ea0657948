// The kernels of tables and optimizers.

#include <cmath>

#include "embertide/compute/half_row.h"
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

// What a rule by row gives each weight. `weight(i)` is the row's.
template <typename Math, typename Weight>
ET_ON_DEVICE float share_of_row(const DeviceRowUpdate& part, const float* gradient,
                                const Weight& weight, float& moment) {
  typename Math::Squares squares;
  for (size_t i = 0; i < part.dim; ++i)
    squares.add(i, 1, [&](size_t) { return gradient[i] + part.update.l2 * weight(i); });
  return Math::share(part.update, squares.total(), part.dim, moment);
}

// Each steps the weights from `begin` to `end` of the row at `place`.
template <typename Math>
ET_ON_DEVICE void step_floats(const DeviceRowUpdate& part, size_t place, size_t begin, size_t end) {
  float* row = part.rows[place];
  const float* gradient = part.gradients + place * part.dim;
  for (size_t i = begin; part.kept != nullptr && i < end; ++i)
    row[i] *= kept_by_now(part.update, part.kept, place);
  float shared = 0;
  if constexpr (Math::by_row) {
    const auto weight = [&](size_t i) { return row[i]; };
    shared = share_of_row<Math>(part, gradient, weight, row[part.dim * (1 + Math::states)]);
  }
  for (size_t i = begin; i < end; ++i)
    update_value<Math>(part.update, gradient[i], row + i, row + part.dim + i, part.dim, shared);
}

template <typename Math>
ET_ON_DEVICE void step_halves(const DeviceRowUpdate& part, size_t place, size_t begin, size_t end) {
  const HalfRow<Math> row = {part.rows[place], part.dim};
  const float* gradient = part.gradients + place * part.dim;
  const float kept = kept_by_now(part.update, part.kept, place);
  const auto weight = [&](size_t i) { return float_of_half(row.halves()[i]) * kept; };
  const bool keep = part.overflow == nullptr;
  bool fits = true;
  float shared = 0;
  if constexpr (Math::by_row) {
    float moment = *row.floats();
    shared = share_of_row<Math>(part, gradient, weight, moment);
    fits = moment <= largest_bfloat;
    if (keep) *row.floats() = moment;
  }
  const uint32_t noise = row_noise(part.noise, part.keys[place]);
  for (size_t i = begin; i < end; ++i) {
    const Stepped to = row.step(part.update, i, weight(i), gradient[i], shared);
    fits = fits && to.fits();
    if (keep) row.store(i, to.w, to.a, to.b, noise);
  }
  if (!keep && !fits) *part.overflow = place;
}

ET_ON_DEVICE void update_item(const DeviceRowUpdate& part, size_t item) {
  const bool by_row = is_by_row(part.update.rule);
  const size_t place = by_row ? item : item / part.dim;
  const size_t begin = by_row ? 0 : item % part.dim;
  const size_t end = by_row ? part.dim : begin + 1;
  if (part.rows[place] == nullptr) return;
  with_row_math(part.update.rule, [&](auto math) {
    if (part.keys != nullptr) {
      step_halves<decltype(math)>(part, place, begin, end);
    } else {
      step_floats<decltype(math)>(part, place, begin, end);
    }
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
          if (row == nullptr) return 0.0F;
          return field.half ? float_of_half(reinterpret_cast<const Half*>(row)[column])
                            : row[column];
        };
        const auto kept = [&](size_t id) {
          return job.kept != nullptr ? job.kept[field.keys[id]] : 1.0F;
        };
        if (field.offsets == nullptr) {
          field.out.row(bag)[column] = value(bag) * kept(bag);
          return;
        }
        float sum = 0;
        for (size_t id = field.offsets[bag]; id < field.offsets[bag + 1]; ++id) {
          sum += (field.scales != nullptr ? field.scales[id] : 1) * kept(id) * value(id);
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
        update_item(part, item - part.first_item);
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
