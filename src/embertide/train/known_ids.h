#pragma once

#include <atomic>
#include <cstdint>
#include <utility>
#include <vector>

namespace embertide {

// For each field: how many ids were scored, and how many of them had a row. Any thread may call it.
class KnownIds {
 public:
  using Counts = std::vector<std::pair<uint64_t, uint64_t>>;

  explicit KnownIds(size_t fields) : counts_(fields) {}

  void add(size_t field, uint64_t ids, uint64_t known) {
    counts_[field].first.fetch_add(ids, std::memory_order_relaxed);
    counts_[field].second.fetch_add(known, std::memory_order_relaxed);
  }
  // Counting then starts again.
  Counts take() {
    Counts taken;
    taken.reserve(counts_.size());
    for (auto& [ids, known] : counts_) taken.emplace_back(ids.exchange(0), known.exchange(0));
    return taken;
  }

 private:
  std::vector<std::pair<std::atomic<uint64_t>, std::atomic<uint64_t>>> counts_;
};

}  // namespace embertide
