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
  uint64_t early : 1 = 0;  // it was read for a later batch, and has not been used since
  uint64_t spare : 1 = 0;

  ET_INLINE void note_use() { uses = (uses + (uses < 3 ? 1U : 0U)) & 3U; }
  ET_INLINE void note_change(uint64_t now) {
    step = now & max_steps;
    clean = 0;
  }
};

// Does note_change(), and perhaps note_use(), on the word that holds all the fields after the key.
// Compilers take that apart field by field, in twice the instructions.
class UpdateMark {
 public:
  [[gnu::always_inline]] UpdateMark(uint64_t now, bool use)
      : step_(word({.step = now & max_steps})), use_(use ? word({.uses = 1}) : 0) {}

  [[gnu::always_inline]] void put_on(RowHeader& header) const {
    uint64_t bits = word(header);
    const uint64_t most_uses = word({.uses = 3});
    bits += (bits & most_uses) != most_uses ? use_ : 0;
    bits = (bits & ~word({.step = max_steps, .clean = 1})) | step_;
    __builtin_memcpy(reinterpret_cast<char*>(&header) + sizeof header.key, &bits, sizeof bits);
  }

 private:
  [[gnu::always_inline]] static uint64_t word(const RowHeader& header) {
    uint64_t bits = 0;
    __builtin_memcpy(&bits, reinterpret_cast<const char*>(&header) + sizeof header.key,
                     sizeof bits);
    return bits;
  }

  uint64_t step_;
  uint64_t use_;
};

}  // namespace embertide
