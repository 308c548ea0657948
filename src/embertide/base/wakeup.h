#pragma once

#include <atomic>
#include <cstdint>

#include "embertide/base/function_ref.h"

namespace embertide {

// Lets threads wait for a change to some atomics, with no mutex. While nobody sleeps, a
// notification is one load. The atomics must be read and written in sequentially consistent order.
class alignas(64) Wakeup {
 public:
  void wait_until(FunctionRef<bool()> ready);
  // To be called after the change. It wakes at most `threads` sleepers.
  void notify(int threads);

 private:
  std::atomic<uint32_t> sleepers_{0};
  std::atomic<uint32_t> notices_{0};
};

}  // namespace embertide
