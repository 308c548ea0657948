#include "embertide/base/trace.h"

#include <chrono>
#include <mutex>

#include "embertide/base/error.h"
#include "embertide/base/fork.h"

namespace embertide {
namespace {

struct Trace {
  std::mutex mutex;
  Buffer<TracedSpan> spans;
  size_t most_spans = 0;  // 0 if none is started
  std::atomic<uint64_t> generation{0};
};

// Never destroyed, since a daemon thread may be within a span at exit.
Trace& the_trace() {
  static auto* const trace = new Trace;
  return *trace;
}

void record_span(Stage stage, int64_t begin, int64_t end) noexcept {
  Trace& trace = the_trace();
  // In a forked child the mutex may be held for ever.
  if (trace.generation != fork_generation()) return;
  const std::scoped_lock lock(trace.mutex);
  if (!tracing()) return;
  trace.spans.push_back({static_cast<int64_t>(stage), begin, end});
  if (trace.spans.size() == trace.most_spans) trace_is_on = false;
}

}  // namespace

int64_t trace_clock() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void start_trace(size_t most_spans) {
  Trace& trace = the_trace();
  const std::scoped_lock lock(trace.mutex);
  if (trace.most_spans != 0) invalid("a profile is being taken already");
  trace.spans.reserve(most_spans);
  trace.most_spans = most_spans;
  trace.generation = fork_generation();
  trace_is_on = true;
}

Buffer<TracedSpan> take_trace() {
  Trace& trace = the_trace();
  const std::scoped_lock lock(trace.mutex);
  trace_is_on = false;
  trace.most_spans = 0;
  return std::move(trace.spans);
}

void Span::record() noexcept {
  const int64_t begin = std::exchange(begin_, trace_clock());
  record_span(stage_, begin, begin_);
}

void MixedSpan::record() noexcept {
  const auto length = static_cast<double>(trace_clock() - begin_);
  double all = 0;
  for (const auto& each : spent_) all += static_cast<double>(each);
  for (const Stage stage : {Stage::lookup, Stage::forward, Stage::backward}) {
    const auto spent = static_cast<double>(spent_[static_cast<size_t>(stage)]);
    if (spent == 0) continue;
    const int64_t end = begin_ + static_cast<int64_t>(length * spent / all);
    record_span(stage, std::exchange(begin_, end), end);
  }
}

}  // namespace embertide
