#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace embertide {

// Changes in the child at every fork. An object that owns threads compares it with the value at
// its creation, since a child has the object but not the threads.
uint64_t fork_generation();

// A mutex that throws, where a plain one would hang, when another thread held it during a fork.
class ForkAwareMutex {
 public:
  void lock();
  void unlock();

 private:
  static constexpr uint64_t unheld = UINT64_MAX;

  std::mutex mutex_;
  std::atomic<uint64_t> held_in_{unheld};  // the generation of the process that holds it
};

}  // namespace embertide
