#pragma once

#include <cstdint>

#include "embertide/base/portable.h"

namespace embertide {

inline constexpr uint64_t max_steps = (uint64_t{1} << 40) - 1;

// What a store knows of a row in memory, beside its values.
struct RowHeader {
  uint64_t key = 0;
  uint64_t step : 40 = 0;  // the store's step count when the row was made or last trained
  uint64_t table : 16 = 0;
  uint64_t used : 1 = 0;
  uint64_t clean : 1 = 0;  // its record on disk is up to date
  // For the choice of rows to evict.
  uint64_t uses : 2 = 0;
  uint64_t on_trial : 1 = 0;
  uint64_t pinned : 1 = 0;

  ET_INLINE void note_use() { uses = (uses + (uses < 3 ? 1U : 0U)) & 3U; }
  ET_INLINE void note_change(uint64_t now) {
    step = now & max_steps;
    clean = 0;
  }
};

}  // namespace embertide
