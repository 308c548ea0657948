#pragma once

#include "support/table_calls.h"

namespace embertide {

// A table under SGD with momentum, as plainly as it can be written.
class TrivialTable {
 public:
  static constexpr float rate = 0.5F;
  static constexpr float momentum = 0.25F;

  explicit TrivialTable(const Table& like) : like_(like), dim_(like.dim()) {}

  std::vector<float> lookup(const std::vector<Key>& keys, Access access) {
    for (const Key key : keys) {
      if (access == Access::read || rows_.contains(key)) continue;
      counts_[key].step = steps_;
      if (++counts_[key].count >= like_.settings().min_count) row(key);
    }
    std::vector<float> out;
    for (const Key key : keys) {
      const auto found = rows_.find(key);
      for (size_t c = 0; c < dim_; ++c)
        out.push_back(found != rows_.end() ? found->second.values[c] : 0);
    }
    return out;
  }

  void add_gradients(const std::vector<Key>& keys, const std::vector<float>& values) {
    for (size_t i = 0; i < keys.size(); ++i) {
      std::vector<float>& terms = pending[keys[i]];
      terms.insert(terms.end(), &values[i * dim_], &values[i * dim_] + dim_);
    }
  }

  void step() {
    ++steps_;
    for (const auto& [key, terms] : std::exchange(pending, {})) {
      const std::vector<float> gradient = sum_by_256(terms);
      if (like_.settings().min_count > 1 && !rows_.contains(key)) continue;
      std::vector<float>& values = row(key);
      for (size_t c = 0; c < dim_; ++c) {
        values[dim_ + c] = momentum * values[dim_ + c] + gradient[c];
        values[c] -= rate * values[dim_ + c];
      }
    }
    const uint64_t limit = like_.settings().expire_after;
    const auto expired = [&](const auto& entry) { return steps_ - entry.second.step == limit; };
    if (limit == 0) return;
    std::erase_if(rows_, expired);
    std::erase_if(counts_, expired);
  }

  void assign(const std::vector<Key>& keys, const std::vector<float>& values) {
    for (size_t i = 0; i < keys.size(); ++i)
      std::copy_n(&values[i * dim_], dim_, row(keys[i]).data());
  }

  void remove(const std::vector<Key>& keys) {
    for (const Key key : keys) {
      rows_.erase(key);
      counts_.erase(key);
      pending.erase(key);
    }
  }

  size_t size() const { return rows_.size(); }
  Contents weights() const {
    Contents result;
    for (const auto& [key, entry] : rows_)
      result[key].assign(entry.values.data(), &entry.values[dim_]);
    return result;
  }

  Contents pending;  // each key's gradients, one after another

 private:
  struct Entry {
    std::vector<float> values;
    size_t count = 0;
    uint64_t step = 0;
  };

  std::vector<float> sum_by_256(const std::vector<float>& terms) const {
    std::vector<float> sums((terms.size() / dim_ + 255) / 256 * dim_);
    for (size_t i = 0; i < terms.size(); ++i) sums[i / dim_ / 256 * dim_ + i % dim_] += terms[i];
    return sums.size() > dim_ ? sum_by_256(sums) : sums;
  }

  // Makes the row if need be, and marks it as new.
  std::vector<float>& row(Key key) {
    Entry& entry = rows_[key];
    entry.step = steps_;
    counts_.erase(key);
    if (entry.values.empty()) {
      entry.values.resize(2 * dim_);
      like_.initialise(key, entry.values.data());
    }
    return entry.values;
  }

  const Table& like_;
  size_t dim_;
  uint64_t steps_ = 0;
  std::map<Key, Entry> rows_;
  std::map<Key, Entry> counts_;
};

}  // namespace embertide
