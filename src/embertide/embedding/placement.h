#pragma once

#include <memory>
#include <optional>

#include "embertide/embedding/packed_lookup.h"

namespace embertide {

// A step's gradients, all on one side: sums by key, and those of a network that steps with them.
struct Gradients {
  std::span<const KeyPart> parts;
  std::span<float> weights;
  std::span<float> statistics;  // changes to make, which are checked but are no gradients
};

// Where a step's matrices are: on the host, or on the store's device. Both give a table the same
// bits. The caller holds the store's lock.
class Placement {
 public:
  using Values = std::optional<std::span<const float>>;

  static std::unique_ptr<Placement> of(Store& store, Side side);
  virtual ~Placement() = default;

  virtual Side side() const = 0;
  // For what has come to the host from here.
  virtual Placement& host() = 0;

  // From the resolved rows. Or from `values` on the host, if a key's slot is its row's place there.
  virtual void gather(PackedLookup& lookup, std::span<const Matrix> outputs, Values values) = 0;
  // Points the parts at their sums, which last until the next call. They end up here, or on the
  // host if that is `wanted`.
  virtual void sum_gradients(PackedLookup& lookup, std::span<const ConstMatrix> gradients,
                             Side wanted) = 0;

  // Whether every value is finite, and no larger than `limit`.
  virtual bool within(const Gradients& gradients, float limit) = 0;
  // Of gradients that have just passed within(), or of a part of them on the host.
  virtual double squares(const Gradients& gradients) = 0;
  // The factor is from 0 to 1, so what has been checked stays so.
  virtual void scale(const Gradients& gradients, float factor) = 0;
};

}  // namespace embertide
