#pragma once

#include <chrono>

namespace embertide {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  // The seconds since the last lap. Laps add up to the whole time, with no gaps.
  double lap() {
    const Clock::time_point previous = start_;
    start_ = Clock::now();
    return std::chrono::duration<double>(start_ - previous).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace embertide
