#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>

namespace embertide {

// Counts a table's rows by the steps since they were last trained. A row has expired once that
// reaches the limit, wherever it is and whenever its bytes are reclaimed, and this keeps the count
// of the others exact.
class Ages {
 public:
  // Counts rows as trained now, by the time that it is destroyed. Threads may each have one at
  // once, while nothing else changes the ages.
  class Renewal {
   public:
    Renewal(Ages& ages, uint64_t now) : ages_(ages), now_(now) {}
    Renewal(const Renewal&) = delete;
    Renewal& operator=(const Renewal&) = delete;
    ~Renewal() {
      if (rows_ == 0) return;
      std::atomic_ref(ages_.by_age_[0]) += rows_;
      std::atomic_ref(ages_.live_) += revived_;
      for (size_t age = 0; age < young_.size(); ++age) {
        if (young_[age] > 0) std::atomic_ref(ages_.by_age_[age]) -= young_[age];
      }
    }

    // A row that was last trained at `step`.
    void add(uint64_t step) {
      if (!ages_.limited()) return;
      ++rows_;
      if (ages_.expired(step, now_)) {
        ++revived_;
      } else if (now_ - step < young_.size()) {
        ++young_[now_ - step];
      } else {
        --std::atomic_ref(ages_.by_age_[now_ - step]);
      }
    }

   private:
    Ages& ages_;
    uint64_t now_;
    size_t rows_ = 0;
    size_t revived_ = 0;
    std::array<uint32_t, 128> young_{};  // by age: the counts that threads would contend for
  };

  // A limit of 0 means that rows never expire, and nothing is counted.
  explicit Ages(uint64_t limit) : limit_(limit), by_age_(limited() ? 1 : 0) {}

  bool limited() const { return limit_ != 0; }
  bool expired(uint64_t step, uint64_t now) const { return limited() && now - step >= limit_; }
  size_t live() const { return live_; }
  size_t bytes() const { return by_age_.size() * sizeof(size_t); }

  // Each does nothing for a row that has expired.
  void add(uint64_t step, uint64_t now, size_t rows = 1) {
    if (!limited() || expired(step, now)) return;
    if (now - step >= by_age_.size()) by_age_.resize(now - step + 1);
    by_age_[now - step] += rows;
    live_ += rows;
  }
  void remove(uint64_t step, uint64_t now) {
    if (!limited() || expired(step, now)) return;
    --by_age_[now - step];
    --live_;
  }

  // Makes every row a step older.
  void advance() {
    if (!limited()) return;
    by_age_.push_front(0);
    while (by_age_.size() > 1 && (by_age_.size() > limit_ || by_age_.back() == 0)) {
      live_ -= by_age_.back();
      by_age_.pop_back();
    }
  }

 private:
  uint64_t limit_;
  std::deque<size_t> by_age_;
  size_t live_ = 0;
};

}  // namespace embertide
