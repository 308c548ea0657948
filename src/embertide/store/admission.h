#pragma once

#include <span>
#include <vector>

#include "embertide/store/key_part.h"

namespace embertide {

// Counts the ids of keys that have no row, in tables with a min_count, and lets through those that
// have reached it. Between its two calls, the keys that need a row, or a count, are those whose
// slot is `no_row`.
class Admission {
 public:
  // The last `counted` parts are counts: one, in order, for each part whose table has a min_count.
  Admission(std::span<const KeyPart> parts, size_t counted, ThreadPool& threads);

  // Lowers each part's count of missing rows to those that must be made, and adds the keys that
  // stay without one to `left`.
  void decide(std::span<size_t> missing, std::span<size_t> left);
  // Once the rows are made, writes the counts and removes those of the admitted keys.
  void record(uint64_t now);

 private:
  struct Gate {
    size_t part;
    size_t counts;
    std::vector<uint32_t> totals;  // by key
    std::vector<Slot> spent;       // the counts of admitted keys
  };

  void decide_keys(Gate& gate, std::span<size_t> missing, std::span<size_t> left) const;
  void record_keys(const Gate& gate, uint64_t now) const;

  std::span<const KeyPart> parts_;
  ThreadPool& threads_;
  std::vector<Gate> gates_;
};

}  // namespace embertide
