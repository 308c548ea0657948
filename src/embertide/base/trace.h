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

enum class Tally : uint8_t {
  ids,
  distinct_keys,
  product_operations,
  product_nanoseconds,
  deduplicated_ids,
  kinds
};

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

// A time in which threads go back and forth between stages. It is recorded as a span of each, in
// proportion to what the threads spent on them.
class MixedSpan {
 public:
  // The clock of one task, or of work that keeps several `threads` busy.
  class Laps {
   public:
    explicit Laps(MixedSpan& span, size_t threads = 1)
        : span_(span),
          threads_(static_cast<int64_t>(threads)),
          last_(span.begin_ != 0 ? trace_clock() : 0) {}
    // Gives the time since the last call to this stage.
    void end(Stage stage) {
      if (last_ == 0) return;
      const int64_t now = trace_clock();
      span_.spent_[static_cast<size_t>(stage)] += threads_ * (now - std::exchange(last_, now));
    }

   private:
    MixedSpan& span_;
    int64_t threads_;
    int64_t last_;
  };

  MixedSpan() : begin_(tracing() ? trace_clock() : 0) {}
  MixedSpan(const MixedSpan&) = delete;
  MixedSpan& operator=(const MixedSpan&) = delete;
  ~MixedSpan() {
    if (begin_ != 0) record();
  }

 private:
  void record() noexcept;

  int64_t begin_;
  std::array<std::atomic<int64_t>, static_cast<size_t>(Stage::lookup) + 1> spent_{};
};

}  // namespace embertide
