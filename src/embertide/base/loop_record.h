#pragma once

// A record of the process's parallel loops, from which benchmarks/cores.py estimates a step on more
// cores. While it is on, each loop runs on its caller alone. While it is off, it costs one load.

#include <atomic>
#include <cstdint>
#include <vector>

#include "embertide/base/function_ref.h"

namespace embertide {

// Where a loop is started.
struct LoopSite {
  const char* file;
  const char* function;

  static LoopSite here(const char* file = __builtin_FILE(),
                       const char* function = __builtin_FUNCTION()) {
    return {file, function};
  }
};

// Times are nanoseconds of the thread's own CPU time, so waiting does not count.
struct RecordedLoop {
  size_t thread;  // 0 for the one that started the record
  LoopSite site;
  int64_t before;  // since the thread's last loop, or else since the record or the thread began
  std::vector<int64_t> tasks;
};

inline std::atomic<bool> loop_record_is_on{false};

void start_loop_record();
std::vector<RecordedLoop> take_loop_record();
// Runs the tasks, which must not throw, in order. A loop within one counts as part of that task.
void record_loop(LoopSite site, size_t tasks, FunctionRef<void(size_t)> task);

}  // namespace embertide
