#include "embertide/base/loop_record.h"

#include <ctime>
#include <mutex>
#include <utility>

namespace embertide {
namespace {

struct LoopRecord {
  std::mutex mutex;
  std::vector<RecordedLoop> loops;
  size_t threads = 0;
};

struct RecordedThread {
  size_t number = SIZE_MAX;  // none yet
  int64_t clock = 0;
  bool in_loop = false;

  // The CPU time since the last call.
  int64_t lap() {
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    const int64_t last = std::exchange(clock, now.tv_sec * 1'000'000'000 + now.tv_nsec);
    return clock - last;
  }
};

thread_local RecordedThread recorded_thread;

// Never destroyed, since a daemon thread may be within a loop at exit.
LoopRecord& the_loop_record() {
  static auto* const record = new LoopRecord;
  return *record;
}

}  // namespace

void start_loop_record() {
  LoopRecord& record = the_loop_record();
  const std::scoped_lock lock(record.mutex);
  record.loops.clear();
  recorded_thread.number = 0;
  recorded_thread.lap();
  loop_record_is_on = true;
}

std::vector<RecordedLoop> take_loop_record() {
  LoopRecord& record = the_loop_record();
  const std::scoped_lock lock(record.mutex);
  loop_record_is_on = false;
  return std::exchange(record.loops, {});
}

void record_loop(LoopSite site, size_t tasks, FunctionRef<void(size_t)> task) {
  RecordedThread& own = recorded_thread;
  std::vector<int64_t> times(tasks);
  const bool inner = std::exchange(own.in_loop, true);
  const int64_t before = inner ? 0 : own.lap();
  for (size_t index = 0; index < tasks; ++index) {
    task(index);
    if (!inner) times[index] = own.lap();
  }
  if (inner) return;
  own.in_loop = false;
  LoopRecord& record = the_loop_record();
  const std::scoped_lock lock(record.mutex);
  if (own.number == SIZE_MAX) own.number = ++record.threads;
  record.loops.push_back({own.number, site, before, std::move(times)});
}

}  // namespace embertide
