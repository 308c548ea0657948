#pragma once

#include "embertide/embedding/key_sums.h"
#include "embertide/embedding/placement.h"

namespace embertide {

class HostPlacement final : public Placement {
 public:
  explicit HostPlacement(ThreadPool& threads) : threads_(threads) {}

  Side side() const override { return Side::host; }
  HostPlacement& host() override { return *this; }
  void gather(std::span<const Gathering> jobs, Values values) override;
  void sum_gradients(PackedLookup& lookup, std::span<const ConstMatrix> gradients,
                     Side /*wanted*/) override {
    sums_.sum(lookup, gradients, threads_);
  }

  // Whether every value is finite, and no larger than `limit`.
  bool within(const Gradients& gradients, float limit);
  double squares(const Gradients& gradients);
  // The factor is from 0 to 1, so what has been checked stays so.
  void scale(const Gradients& gradients, float factor);

 private:
  ThreadPool& threads_;
  KeySums sums_;
};

}  // namespace embertide
