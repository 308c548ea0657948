#pragma once

#include <span>
#include <vector>

#include "embertide/embedding/device_summer.h"

namespace embertide {

// The gradients that one table has been given since the last step, summed by key. A call goes on
// with the sums where the last one stopped, so several calls give the same bits as one.
class PendingGradients {
 public:
  explicit PendingGradients(Table& table) : table_(table) {}

  // A lookup that is prepared here spares add() and the step their work on the same ids. Null while
  // gradients are pending.
  PackedLookup* idle_lookup() { return any_ ? nullptr : &sums_.lookup; }
  bool is_on(Side side) const { return any_ && sums_.values.side() == side; }

  // While none are on the host: the two halves of adding some on the device, around their job.
  DeviceSummer::Job start_adding(const FieldGradients& given, ThreadPool& threads);
  void end_adding();
  // For bringing them to the host.
  DeviceSummer::Job job() { return {&sums_.lookup, &sums_.values}; }

  // While none are on the device. The second forgets the gradients of these keys.
  void add(const FieldGradients& given, ThreadPool& threads);
  void drop(std::span<const Key> keys, ThreadPool& threads);

  // Empty if nothing was added. Valid until the next call.
  std::span<KeyPart> parts(ThreadPool& threads);
  // The rows of those parts, one after another. A caller who will change them must say so.
  std::span<float> values(bool change, ThreadPool& threads);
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
    KeySums values;
  };

  void fold(const FieldGradients& given, ThreadPool& threads);
  void enqueue(const FieldIds& ids, ConstMatrix gradients);
  size_t summed_keys();

  Table& table_;
  bool any_ = false;
  Sums sums_;
  Sums spare_;
  FieldGradients adding_;
  // Folding costs as much as there are sums, so small additions wait here until they match that.
  std::vector<Queued> queue_;
  size_t queued_ids_ = 0;
};

}  // namespace embertide
