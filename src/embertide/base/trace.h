#pragma once

// The process's record of where time goes. While it is off, a span or a count costs one load.

#include <array>
#include <atomic>
#include <cstdint>

#include "embertide/base/buffer.h"

namespace embertide {

// Where spans overlap, the time belongs to the later stage here.
enum class Stage : uint8_t {
  forward,
  backward,
  weights,  // the network's update
  lookup,
  update,
  input,
  device,
  disk,
  communication,
};

enum class Tally : uint8_t { ids, distinct_keys, product_operations, product_nanoseconds, kinds };

struct TracedSpan {
  int64_t stage;
  int64_t begin;  // in nanoseconds of the monotonic clock
  int64_t end;
};

inline std::atomic<bool> trace_is_on{false};
inline std::array<std::atomic<uint64_t>, static_cast<size_t>(Tally::kinds)> tallies{};

inline bool tracing() { return trace_is_on.load(std::memory_order_relaxed); }

inline void tally(Tally kind, uint64_t amount) {
  if (tracing()) tallies[static_cast<size_t>(kind)].fetch_add(amount, std::memory_order_relaxed);
}

int64_t trace_clock();
// Throws if a trace has been started and not taken. It turns itself off after `most_spans`.
void start_trace(size_t most_spans);
Buffer<TracedSpan> take_trace();

// Its lifetime belongs to a stage. Spans are for the time of whoever drives a step, so background
// threads have none.
class Span {
 public:
  explicit Span(Stage stage) : stage_(stage), begin_(tracing() ? trace_clock() : 0) {}
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;
  ~Span() { enter(stage_); }

  // Ends it, and starts one of another stage.
  void enter(Stage stage) noexcept {
    if (begin_ != 0) record();
    stage_ = stage;
  }

 private:
  void record() noexcept;

  Stage stage_;
  int64_t begin_;
};

}  // namespace embertide
