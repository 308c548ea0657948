#pragma once

// Kernels over table rows. They wait for memory, not arithmetic, so each fetches ahead.

#include "embertide/compute/cpu/half_loops.h"

namespace embertide {
namespace {

ET_INLINE const float* row_of(const IdRows& ids, size_t id) {
  return ids.rows.row(ids.slots[ids.unique[id]]);
}

template <bool Halves>
ET_INLINE void prefetch_weights(const float* row, size_t stride, size_t width) {
  const size_t count = Halves ? floats_for_halves(width) : width;
  prefetch_values(row, count);
  // Rows with one moment each do not start on lines.
  if (count > 1 && stride % 2 == 1) __builtin_prefetch(row + count - 1);
}

template <bool Halves>
ET_INLINE void prefetch_weights(const IdRows& ids, size_t id, size_t width) {
  prefetch_weights<Halves>(row_of(ids, id), ids.rows.stride, width);
}

template <bool Halves>
ET_INLINE void gather_rows(const IdRows& given, Matrix out) {
  with_width(out.cols, [ids = given, out](auto width) {
    for (size_t i = 0; i < out.rows && i < fetch_ahead; ++i)
      prefetch_weights<Halves>(ids, i, width);
    for (size_t i = 0; i < out.rows; ++i) {
      if (i + fetch_ahead < out.rows) {
        prefetch_weights<Halves>(ids, i + fetch_ahead, width);
        prefetch_values(out.row(i + fetch_ahead), width);
      }
      if constexpr (Halves) {
        copy_halves(row_of(ids, i), out.row(i), width);
      } else {
        copy_values(row_of(ids, i), out.row(i), width);
      }
    }
  });
}

// A pass of its own, over rows that are in the cache, so that other tables pay nothing.
inline void decay_gathered(const IdRows& ids, Matrix out) {
  if (ids.kept == nullptr) return;
  with_width(out.cols, [kept = ids.kept, unique = ids.unique, out](auto width) {
    for (size_t i = 0; i < out.rows; ++i) scale_values(kept[unique[i]], out.row(i), width);
  });
}

inline void gather(const IdRows& ids, Matrix out) {
  if (ids.half) {
    gather_rows<true>(ids, out);
  } else if (out.cols > 1) {
    gather_rows<false>(ids, out);
  } else {
    // For single values, the processor runs far enough ahead by itself.
    for (size_t i = 0; i < out.rows; ++i) *out.row(i) = *row_of(ids, i);
  }
  decay_gathered(ids, out);
}

// Lists the rows of some ids of each field, id by id. What is fetched ahead of the last is valid.
ET_INLINE void locate_rows(const IdRows* fields, size_t count, size_t first, size_t ids,
                           const float** rows) {
  for (size_t i = 0; i < ids; i += 16) {
    for (size_t field = 0; field < count; ++field)
      __builtin_prefetch(fields[field].unique + first + i);
  }
  for (size_t field = 0; field < count; ++field) {
    const IdRows own = fields[field];
    for (size_t i = 0; i < ids; ++i) rows[i * count + field] = row_of(own, first + i);
  }
  for (size_t i = 0; i < fetch_ahead; ++i) rows[ids * count + i] = rows[0];
}

// All rows are located first, so that fetching never pauses between fields, and the output is
// written in order.
template <bool Halves>
ET_INLINE void gather_side_by_side(const IdRows* fields, size_t count, Matrix out) {
  constexpr size_t most_rows = 144;
  const size_t stride = fields->rows.stride;
  const float* sources[most_rows * most_gathered + fetch_ahead];
  for (size_t first = 0; first < out.rows; first += most_rows) {
    const Matrix part =
        out.row_range(first, first + most_rows < out.rows ? first + most_rows : out.rows);
    locate_rows(fields, count, first, part.rows, &sources[0]);
    with_width(out.cols / count, [&](auto width) {
      const float* const* next = &sources[0];
      for (size_t i = 0; i < fetch_ahead; ++i) prefetch_weights<Halves>(next[i], stride, width);
      for (size_t r = 0; r < part.rows; ++r) {
        for (float* to = part.row(r); to < part.row(r) + part.cols; to += width, ++next) {
          prefetch_weights<Halves>(next[fetch_ahead], stride, width);
          Halves ? copy_halves(*next, to, width) : copy_values(*next, to, width);
        }
      }
    });
  }
}

inline void gather_fields(const IdRows* fields, size_t count, Matrix out) {
  fields->half ? gather_side_by_side<true>(fields, count, out)
               : gather_side_by_side<false>(fields, count, out);
  const size_t width = out.cols / count;
  for (size_t i = 0; i < count; ++i)
    decay_gathered(fields[i], out.col_range(i * width, (i + 1) * width));
}

ET_INLINE float scale_of(const IdRows& ids, const float* scales, size_t i) {
  const float scale = scales != nullptr ? scales[i] : 1;
  return ids.kept != nullptr ? scale * ids.kept[ids.unique[i]] : scale;
}

template <bool Halves>
ET_INLINE void pool_rows(const IdRows& given, const uint32_t* offsets, const float* scales,
                         Matrix out) {
  with_width(out.cols, [=, ids = given](auto width) {
    const size_t end = offsets[out.rows];
    const auto add = [&](size_t i, const float* row, float* sum) {
      if (i + fetch_ahead < end) prefetch_weights<Halves>(ids, i + fetch_ahead, width);
      const float scale = scale_of(ids, scales, i);
      if constexpr (Halves) {
        add_scaled_halves(scale, row, sum, width);
      } else {
        add_scaled(scale, row, sum, width);
      }
    };
    for (size_t bag = 0; bag < out.rows; ++bag) {
      if (bag + fetch_ahead < out.rows) prefetch_values(out.row(bag + fetch_ahead), width);
      zero_values(out.row(bag), width);
      const size_t first = offsets[bag];
      if (first == end) continue;
      // Missing ids make empty bags at random, so those add a row of zeros in place of a branch.
      const float* const firsts[] = {zero_row, row_of(ids, first)};
      add(first, firsts[first < offsets[bag + 1] ? 1 : 0], out.row(bag));
      for (size_t i = first + 1; i < offsets[bag + 1]; ++i) add(i, row_of(ids, i), out.row(bag));
    }
  });
}

inline void pool(const IdRows& ids, const uint32_t* offsets, const float* scales, Matrix out) {
  if (ids.half) return pool_rows<true>(ids, offsets, scales, out);
  pool_rows<false>(ids, offsets, scales, out);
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
               float_of_bfloat(unaligned<uint16_t>(row + width, 0));
      });
    }
  });
}

template <bool Carried>
ET_INLINE size_t scatter_from(const GradientScatter& given, size_t entry) {
  with_width(given.gradients.cols, [job = given, &entry](auto width) {
    size_t i = entry;
    for (; i < job.count; ++i) {
      if (width > 1 && i + fetch_ahead < job.count) {
        const float* coming = job.gradient(i + fetch_ahead);
        prefetch_values(coming, width);
        prefetch_values(job.sums + size_t{job.unique[i + fetch_ahead] - job.first_key} * width,
                        width);
        __builtin_prefetch(coming + width - 1);  // a caller's rows need not start on a line
      }
      const size_t key = job.unique[i] - job.first_key;
      const uint16_t terms = Carried ? job.terms_of(i) : 1;
      if (terms == 0) continue;
      if (job.filled[key] == run_terms) [[unlikely]]
        break;
      job.filled[key] = static_cast<uint16_t>(job.filled[key] + terms);
      add_scaled(job.scale(i), job.gradient(i), job.sums + key * width, width);
    }
    entry = i;
  });
  return entry;
}

inline size_t scatter(const GradientScatter& job, size_t entry) {
  return job.terms != nullptr ? scatter_from<true>(job, entry) : scatter_from<false>(job, entry);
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
    for (size_t i = 0; job.kept != nullptr && i < count; ++i)
      values[i] *= kept_by_now(update, job.kept, first + i);
    update_values<Math>(update, values, values + block, block, job.gradients.row(first), count);
    for (size_t i = 0; i < count; ++i) {
      if (slots[i] == 0) continue;
      for (size_t k = 0; k <= Math::states; ++k) job.rows.row(slots[i])[k] = values[k * block + i];
      job.mark.put_on(job.headers[slots[i]]);
    }
  }
}

template <typename Body>
ET_INLINE void each_updated_row(const Update update, const RowUpdates job, size_t width,
                                size_t row_values, const Body& body) {
  // A row and its header are several lines, so fewer are asked for at once.
  constexpr size_t ahead = fetch_ahead / 2;
  for (size_t i = 0; i < job.gradients.rows; ++i) {
    if (i + ahead < job.gradients.rows) fetch_row(job, job.slots[i + ahead], row_values);
    const Slot slot = job.slots[i];
    if (slot == 0) continue;
    if (job.kept != nullptr)
      scale_values(kept_by_now(update, job.kept, i), job.rows.row(slot), width);
    body(job.rows.row(slot), job.gradients.row(i));
    job.mark.put_on(job.headers[slot]);
  }
}

template <typename Math>
ET_INLINE void update_by_row(const Update& update, float* __restrict row,
                             const float* __restrict gradient, size_t width) {
  typename Math::Squares squares;
  in_runs(width, [&](size_t first, auto count) {
    squares.add(first, count,
                [&](size_t i) { return gradient[first + i] + update.l2 * row[first + i]; });
  });
  const float shared = Math::share(update, squares.total(), width, row[width * (1 + Math::states)]);
  update_values<Math>(update, row, row + width, width, gradient, width, shared);
}

inline void update_rows(const Update& given, const RowUpdates& updates) {
  if (updates.half) {
    step_halves<true>(given, updates);
    return;
  }
  with_width(updates.gradients.cols, [&](auto width) {
    with_row_math(given.rule, [&]<typename Math>(Math) {
      const size_t values = width * (1 + Math::states);
      if constexpr (Math::by_row) {
        each_updated_row(given, updates, width, values + 1,
                         [update = given, width](float* row, const float* gradient) {
                           update_by_row<Math>(update, row, gradient, width);
                         });
      } else if (width == 1) {
        update_single_weights<Math>(Update(given), RowUpdates(updates));
      } else {
        each_updated_row(given, updates, width, values,
                         [update = given, width](float* row, const float* gradient) {
                           update_values<Math>(update, row, row + width, width, gradient, width);
                         });
      }
    });
  });
}

}  // namespace
}  // namespace embertide
