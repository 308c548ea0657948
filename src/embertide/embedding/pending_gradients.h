#pragma once

#include <span>
#include <vector>

#include "embertide/embedding/packed_lookup.h"

namespace embertide {

// The gradients that one table has been given since the last step, summed by key. Each sum runs in
// the order of arrival, so several calls give the same bits as one.
class PendingGradients {
 public:
  explicit PendingGradients(Table& table) : table_(table) {}

  // A lookup that is prepared here spares add() and the step their work on the same ids. Null while
  // gradients are pending.
  PackedLookup* idle_lookup() { return any_ ? nullptr : &sums_.lookup; }

  void add(std::span<const FieldIds> fields, std::span<const ConstMatrix> gradients,
           ThreadPool& threads);
  // Forgets the gradients of these keys.
  void drop(std::span<const Key> keys, ThreadPool& threads);
  // Empty if nothing was added. Valid until the next call.
  std::span<KeyPart> parts(ThreadPool& threads);
  // The rows of those parts, one after another, for the caller to read or change.
  std::span<float> values(ThreadPool& threads);
  void clear();

 private:
  struct Queued {
    Buffer<Key> keys;
    Buffer<uint32_t> offsets;
    Buffer<float> weights;
    Buffer<float> gradients;
    Pooling pooling = Pooling::sum;
  };

  struct Sums {
    PackedLookup lookup;
    Buffer<float> values;
  };

  void fold(std::vector<FieldIds> fields, std::vector<ConstMatrix> gradients, ThreadPool& threads);
  void enqueue(const FieldIds& ids, ConstMatrix gradients);
  size_t summed_keys();

  Table& table_;
  bool any_ = false;
  Sums sums_;
  Sums spare_;
  // Folding costs as much as there are sums, so small additions wait here until they match that.
  std::vector<Queued> queue_;
  size_t queued_ids_ = 0;
};

}  // namespace embertide
