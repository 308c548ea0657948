#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "embertide/base/function_ref.h"
#include "embertide/base/loop_record.h"
#include "embertide/base/memory.h"

namespace embertide {

// Runs the engine's parallel loops. Any number of threads may start loops at once, and each works
// on its own loop beside the pool's workers. In a forked child, loops run on the caller alone.
//
// Tasks run with denormal numbers flushed to zero, whichever thread takes them.
class ThreadPool {
 public:
  static constexpr size_t max_threads = 1024;

  // `threads` counts the caller. Zero means every usable core. Work is cut for that many, but at
  // most `cores` of them are started, by default the usable ones: more would only take turns, and
  // each loop would wait for one that has been put aside. So no task may wait for a later one.
  explicit ThreadPool(size_t threads = 0, size_t cores = 0);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  size_t threads() const { return threads_; }

  // This pool, or one with no workers if `items` of a few nanoseconds each would not repay waking
  // them.
  ThreadPool& for_items(size_t items);

  // From now on, the calling thread's loops run on the OpenMP threads of this loaded library, if it
  // has enough. They spin for milliseconds after its own loops, and would hold our workers' cores.
  void borrow_threads(const char* library);

  // Calls `task` with 0 to `tasks` - 1, and returns when all calls have ended. If some throw, the
  // exception of the lowest index is rethrown, and later tasks may not have run.
  void run(size_t tasks, FunctionRef<void(size_t)> task, LoopSite site = LoopSite::here());

  // Calls `task(begin, end)` on consecutive ranges of `grain` items.
  void run_ranges(size_t items, size_t grain, FunctionRef<void(size_t, size_t)> task,
                  LoopSite site = LoopSite::here()) {
    run(
        ceil_div(items, grain),
        [&](size_t index) { task(index * grain, std::min(items, (index + 1) * grain)); }, site);
  }

 private:
  class Workers;
  class OpenMp;

  size_t threads_;
  size_t running_ = 1;
  uint64_t generation_;
  std::unique_ptr<Workers> workers_;
  std::atomic<const OpenMp*> open_mp_{nullptr};
  std::atomic<const void*> borrower_{nullptr};
};

}  // namespace embertide
