#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>

namespace embertide {

// Counts a table's rows by the steps since they were last trained. A row has expired once that
// reaches the limit, wherever it is and whenever its bytes are reclaimed, and this keeps the count
// of the others exact.
class Ages {
 public:
  // A limit of 0 means that rows never expire, and nothing is counted.
  explicit Ages(uint64_t limit) : limit_(limit) {}

  bool limited() const { return limit_ != 0; }
  bool expired(uint64_t step, uint64_t now) const { return limited() && now - step >= limit_; }
  size_t live() const { return live_; }
  size_t bytes() const { return by_age_.size() * sizeof(size_t); }

  // Each does nothing for a row that has expired.
  void add(uint64_t step, uint64_t now) {
    if (!limited() || expired(step, now)) return;
    if (now - step >= by_age_.size()) by_age_.resize(now - step + 1);
    ++by_age_[now - step];
    ++live_;
  }
  void remove(uint64_t step, uint64_t now) {
    if (!limited() || expired(step, now)) return;
    --by_age_[now - step];
    --live_;
  }

  // Makes every row a step older.
  void advance() {
    if (by_age_.empty()) return;
    by_age_.push_front(0);
    while (!by_age_.empty() && (by_age_.size() > limit_ || by_age_.back() == 0)) {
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
