#pragma once

#include <cstddef>

namespace embertide {

// Calls `work` with 0 to `count` - 1, and `ask` with each `lead` turns before, to prefetch.
template <typename Ask, typename Work>
void run_ahead(size_t count, size_t lead, Ask ask, Work work) {
  for (size_t i = 0; i < count && i < lead; ++i) ask(i);
  for (size_t i = 0; i < count; ++i) {
    if (i + lead < count) ask(i + lead);
    work(i);
  }
}

}  // namespace embertide
