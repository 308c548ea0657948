#include "embertide/base/wakeup.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <thread>

namespace embertide {
namespace {

// Bridges the gap between two loops of one step without a trip through the scheduler's wake-up
// path. It is short and it yields, so that readers and frameworks get the core when they want it.
bool spin_until(FunctionRef<bool()> ready) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
  while (!ready()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

}  // namespace

// std::atomic's own wait cannot wake a few threads, and loses notifications in some releases.
void Wakeup::wait_until(FunctionRef<bool()> ready) {
  while (!spin_until(ready)) {
    const uint32_t seen = notices_;
    ++sleepers_;
    if (!ready()) syscall(SYS_futex, &notices_, FUTEX_WAIT_PRIVATE, seen, nullptr, nullptr, 0);
    --sleepers_;
  }
}

void Wakeup::notify(int threads) {
  if (sleepers_ == 0) return;
  ++notices_;
  syscall(SYS_futex, &notices_, FUTEX_WAKE_PRIVATE, threads, nullptr, nullptr, 0);
}

}  // namespace embertide
