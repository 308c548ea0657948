#pragma once

#include <memory>

#include "embertide/compute/device_memory.h"
#include "embertide/embedding/packed_lookup.h"
#include "embertide/embedding/table_groups.h"

namespace embertide {

using FieldGradients = FieldMatrices<const float>;

// A lookup's gradients summed by key, on either side, in the tree that `run_terms` describes. It
// also keeps the first level of each tree, so that later gradients can go on with it.
class KeySums {
 public:
  // Sums on the host, points the parts at their sums, and marks those that pass the check.
  void sum(PackedLookup& lookup, std::span<const ConstMatrix> gradients, ThreadPool& threads);

  Side side() const { return side_; }
  // The parts' sums, one after another.
  std::span<float> values() const { return values_; }
  // Adds the fields that stand for all terms so far. They must come before later ones.
  void carry(PackedLookup& lookup, FieldGradients& into) const;
  // For sums that a caller has changed: each now counts as one term.
  void forget_terms(PackedLookup& lookup);

 private:
  friend class DeviceSummer;

  // The runs of a part's keys that have several. Each key's are in their order.
  struct HotRuns {
    std::vector<uint32_t> places;  // of their keys in the part
    std::vector<Key> keys;
    std::vector<uint16_t> terms;
    std::vector<float> on_host;
    const float* sums = nullptr;
    std::vector<uint32_t> order;

    void clear();
    void add(const KeyPart& part, uint32_t place, uint16_t count);
    // Gives `visit` each key's place and the numbers of its runs so far. It may add more.
    void each_key(FunctionRef<void(uint32_t, std::span<const uint32_t>)> visit);
  };

  // Returns the number of values in the parts' sums.
  size_t start(PackedLookup& lookup, Side side);
  void point_at(PackedLookup& lookup, std::span<float> values);
  void sum_part(PackedLookup& lookup, size_t index, std::span<const ConstMatrix> gradients);

  Side side_ = Side::host;
  std::span<float> values_;
  Buffer<uint16_t> terms_;     // by key number: those of its one run, or 0 if it has several
  std::vector<HotRuns> runs_;  // by part
  Buffer<float> host_;
  // The sums, then the runs, then the trees' further levels.
  std::unique_ptr<DeviceMemory> device_;
};

}  // namespace embertide
