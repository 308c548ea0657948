// The kernels of tables and optimizers.

#include "embertide/compute/half_row.h"
#include "embertide/cuda/launch.h"

namespace embertide {
namespace {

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
ET_ON_DEVICE void decay_floats(const DeviceRowUpdate& part, size_t place, size_t begin,
                               size_t end) {
  for (size_t i = begin; part.kept != nullptr && i < end; ++i)
    part.rows[place][i] *= kept_by_now(part.update, part.kept, place);
}

template <typename Math>
ET_ON_DEVICE void step_floats(const DeviceRowUpdate& part, size_t place, size_t begin, size_t end) {
  float* row = part.rows[place];
  const float* gradient = part.gradients + place * part.dim;
  decay_floats(part, place, begin, end);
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

// The host counts a refused step in every row's age, so these rows decay as all others do.
ET_ON_DEVICE void update_item(const DeviceRowUpdate& part, size_t item, bool refused) {
  const bool by_row = is_by_row(part.update.rule);
  const size_t place = by_row ? item : item / part.dim;
  const size_t begin = by_row ? 0 : item % part.dim;
  const size_t end = by_row ? part.dim : begin + 1;
  if (part.rows[place] == nullptr) return;
  if (refused) return decay_floats(part, place, begin, end);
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
  launch<Stream::copy>(*this, staged.rows * staged.cols, move);
}

void Backend::gather(const Runs<DeviceField>& job) {
  launch(
      *this, job.items, ET_KERNEL(size_t item) {
        const DeviceField& field = run_of(job, item);
        const size_t bag = (item - field.first_item) / field.out.cols;
        const size_t column = (item - field.first_item) % field.out.cols;
        const auto value = [&](size_t id) {
          const float* row = field.rows[field.keys[id] - field.first_key];
          if (row == nullptr) return 0.0F;
          return field.half ? float_of_half(reinterpret_cast<const Half*>(row)[column])
                            : row[column];
        };
        const auto kept = [&](size_t id) {
          return field.kept != nullptr ? field.kept[field.keys[id] - field.first_key] : 1.0F;
        };
        if (field.offsets == nullptr) {
          field.out.row(bag)[column] = value(bag) * kept(bag);
          return;
        }
        field.out.row(bag)[column] =
            serial_sum(field.offsets[bag], field.offsets[bag + 1], 1, [&](size_t id) {
              return (field.scales != nullptr ? field.scales[id] : 1) * kept(id) * value(id);
            });
      });
}

void Backend::sum_gradients(const Runs<DeviceSums>& job) {
  launch(
      *this, job.items, ET_KERNEL(size_t item) {
        const DeviceSums part = run_of(job, item);
        const size_t place = item - part.first_item;
        const TermRange range = part.ranges[place / part.dim];
        const size_t column = place % part.dim;
        part.sums[place] = serial_sum(range.begin, range.end, 1, [&](size_t term) {
          return (part.scales != nullptr ? part.scales[term] : 1) * part.terms[term][column];
        });
      });
}

void Backend::update_rows(const Runs<DeviceRowUpdate>& job, const DeviceVerdict* verdict) {
  launch(
      *this, job.items, ET_KERNEL(size_t item) {
        const DeviceRowUpdate& part = run_of(job, item);
        update_item(part, item - part.first_item, verdict != nullptr && verdict->refused);
      });
}

void Backend::update_weights(const DeviceWeightUpdate& job) {
  launch(
      *this, job.count, ET_KERNEL(size_t i) {
        if (job.verdict != nullptr && job.verdict->refused) return;
        if (i >= job.trained) {
          job.weights[i] += job.gradients[i];
        } else {
          update_one(job.update, job.gradients[i], job.weights + i, job.weights + job.count + i,
                     job.trained);
        }
      });
}

}  // namespace embertide
