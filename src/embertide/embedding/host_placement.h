#pragma once

#include "embertide/embedding/placement.h"

namespace embertide {

class HostPlacement final : public Placement {
 public:
  explicit HostPlacement(ThreadPool& threads) : threads_(threads) {}

  Side side() const override { return Side::host; }
  Placement& host() override { return *this; }
  void gather(PackedLookup& lookup, std::span<const Matrix> outputs, Values values) override {
    lookup.gather(outputs, threads_, values ? values->data() : nullptr);
  }
  void sum_gradients(PackedLookup& lookup, std::span<const ConstMatrix> gradients,
                     Side /*wanted*/) override {
    lookup.sum_gradients(gradients, sums_, threads_);
  }
  bool within(const Gradients& gradients, float limit) override;
  double squares(const Gradients& gradients) override;
  void scale(const Gradients& gradients, float factor) override;

  Buffer<float>& sums() { return sums_; }

 private:
  ThreadPool& threads_;
  Buffer<float> sums_;
};

}  // namespace embertide
