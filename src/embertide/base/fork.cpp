#include "embertide/base/fork.h"

#include <pthread.h>

#include "embertide/base/error.h"

namespace embertide {

uint64_t fork_generation() {
  static std::atomic<uint64_t> generation{0};
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation.load(std::memory_order_relaxed);
}

void ForkAwareMutex::lock() {
  const uint64_t generation = fork_generation();
  if (const uint64_t holder = held_in_.load(); holder != unheld && holder != generation) {
    invalid(
        "this process was forked while another thread was using the store, so its copy is "
        "unusable; start processes with the 'spawn' method");
  }
  mutex_.lock();
  held_in_ = generation;
}

void ForkAwareMutex::unlock() {
  held_in_ = unheld;
  mutex_.unlock();
}

}  // namespace embertide
