#pragma once

// Kernels over table rows. They wait for memory, not arithmetic, so each fetches ahead.

#include "embertide/compute/cpu/loops.h"

namespace embertide {
namespace {

inline constexpr size_t fetch_ahead = 32;

// Past a few lines, the hardware sees the pattern by itself.
ET_INLINE void prefetch_values(const float* values, size_t count) {
  for (size_t i = 0; i < count && i < 128; i += 16) __builtin_prefetch(values + i);
}

ET_INLINE const float* row_of(const IdRows& ids, size_t id) {
  return ids.rows.row(ids.slots[ids.unique[id]]);
}

inline void gather(const IdRows& given, Matrix out) {
  // For single values, the processor runs far enough ahead by itself.
  if (out.cols == 1) {
    for (size_t i = 0; i < out.rows; ++i) *out.row(i) = *row_of(given, i);
    return;
  }
  with_width(out.cols, [ids = given, out](auto width) {
    for (size_t i = 0; i < out.rows && i < fetch_ahead; ++i) prefetch_values(row_of(ids, i), width);
    for (size_t i = 0; i < out.rows; ++i) {
      if (i + fetch_ahead < out.rows) {
        prefetch_values(row_of(ids, i + fetch_ahead), width);
        prefetch_values(out.row(i + fetch_ahead), width);
      }
      copy_values(row_of(ids, i), out.row(i), width);
    }
  });
}

inline void pool(const IdRows& given, const uint32_t* offsets, const float* scales, Matrix out) {
  with_width(out.cols, [=, ids = given](auto width) {
    const size_t end = offsets[out.rows];
    for (size_t bag = 0; bag < out.rows; ++bag) {
      if (bag + fetch_ahead < out.rows) prefetch_values(out.row(bag + fetch_ahead), width);
      zero_values(out.row(bag), width);
      for (size_t i = offsets[bag]; i < offsets[bag + 1]; ++i) {
        if (i + fetch_ahead < end) prefetch_values(row_of(ids, i + fetch_ahead), width);
        add_scaled(scales != nullptr ? scales[i] : 1, row_of(ids, i), out.row(bag), width);
      }
    }
  });
}

template <typename T>
ET_INLINE T unaligned(const std::byte* bytes, size_t index) {
  T value;
  __builtin_memcpy(&value, bytes + index * sizeof value, sizeof value);
  return value;
}

inline void decode(RowCoding coding, const std::byte* const* rows, Matrix out) {
  with_width(out.cols, [=](auto width) {
    const auto each_value = [=](const auto& value) {
      for (size_t r = 0; r < out.rows; ++r) {
        const std::byte* __restrict row = rows[r];
        float* __restrict values = out.row(r);
#pragma omp simd
        for (size_t i = 0; i < width; ++i) values[i] = value(row, i);
      }
    };
    if (coding == RowCoding::fp32) {
      each_value([](const std::byte* row, size_t i) { return unaligned<float>(row, i); });
    } else if (coding == RowCoding::fp16) {
      each_value([](const std::byte* row, size_t i) {
        return float_of_half(unaligned<uint16_t>(row, i));
      });
    } else {
      each_value([width](const std::byte* row, size_t i) {
        return static_cast<float>(unaligned<int8_t>(row, i)) *
               float_of_scale(unaligned<uint16_t>(row + width, 0));
      });
    }
  });
}

inline void scatter(const GradientScatter& given) {
  with_width(given.gradients.cols, [job = given](auto width) {
    for (size_t i = 0; i < job.count; ++i) {
      if (width > 1 && i + fetch_ahead < job.count) {
        const float* coming = job.gradient(i + fetch_ahead);
        prefetch_values(coming, width);
        prefetch_values(job.sums + size_t{job.unique[i + fetch_ahead] - job.first_key} * width,
                        width);
        __builtin_prefetch(coming + width - 1);  // a caller's rows need not start on a line
      }
      const size_t key = job.unique[i] - job.first_key;
      add_scaled(job.scale(i), job.gradient(i), job.sums + key * width, width);
    }
  });
}

inline void spread(ConstMatrix rows, float factor, const uint32_t* places, float* out) {
  with_width(rows.cols, [=](auto width) {
    for (size_t i = 0; i < rows.rows; ++i) {
      zero_values(out + places[i], width);
      add_scaled(factor, rows.row(i), out + places[i], width);
    }
  });
}

ET_INLINE void fetch_row(const RowUpdates& job, Slot slot, size_t values) {
  prefetch_values(job.rows.row(slot), values);
  __builtin_prefetch(job.headers + slot);
}

// Rows of one weight are brought side by side, so that their roots and quotients run as vectors.
template <typename Math>
ET_INLINE void update_single_weights(const Update& update, const RowUpdates& job) {
  constexpr size_t block = 64;
  float values[3 * block];
  for (size_t first = 0; first < job.gradients.rows; first += block) {
    const Slot* slots = job.slots + first;
    const size_t left = job.gradients.rows - first;
    const size_t count = left < block ? left : block;
    for (size_t i = 0; i < count; ++i) {
      if (i + block < left) fetch_row(job, slots[i + block], 1);
      for (size_t k = 0; k <= Math::states; ++k) values[k * block + i] = job.rows.row(slots[i])[k];
    }
    update_values<Math>(update, values, values + block, block, job.gradients.row(first), count);
    for (size_t i = 0; i < count; ++i) {
      if (slots[i] == 0) continue;
      for (size_t k = 0; k <= Math::states; ++k) job.rows.row(slots[i])[k] = values[k * block + i];
      job.mark.put_on(job.headers[slots[i]]);
    }
  }
}

template <typename Body>
ET_INLINE void each_updated_row(const RowUpdates job, size_t row_values, const Body& body) {
  // A row and its header are several lines, so fewer are asked for at once.
  constexpr size_t ahead = fetch_ahead / 2;
  for (size_t i = 0; i < job.gradients.rows; ++i) {
    if (i + ahead < job.gradients.rows) fetch_row(job, job.slots[i + ahead], row_values);
    const Slot slot = job.slots[i];
    if (slot == 0) continue;
    body(job.rows.row(slot), job.gradients.row(i));
    job.mark.put_on(job.headers[slot]);
  }
}

inline void update_rows(const Update& given, const RowUpdates& updates) {
  with_width(updates.gradients.cols, [&](auto width) {
    if (given.rule == UpdateRule::rowwise_adagrad) {
      each_updated_row(updates, width + 1,
                       [update = given, width](float* row, const float* gradient) {
                         update_rowwise(update, row, gradient, width);
                       });
    }
    with_math(given.rule, [&]<typename Math>(Math) {
      if (width == 1) return update_single_weights<Math>(Update(given), RowUpdates(updates));
      each_updated_row(updates, width * (1 + Math::states),
                       [update = given, width](float* row, const float* gradient) {
                         update_values<Math>(update, row, row + width, width, gradient, width);
                       });
    });
  });
}

}  // namespace
}  // namespace embertide
