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

class HostPlacement;

// Where a step's matrices are: on the host, or on the store's device. Both give a table the same
// bits. The caller holds the store's lock.
class Placement {
 public:
  using Values = std::optional<std::span<const float>>;
  // A lookup, and a matrix for each of its fields.
  struct Gathering {
    PackedLookup* lookup = nullptr;
    std::span<const Matrix> outputs;
  };

  static std::unique_ptr<Placement> of(Store& store, Side side);
  virtual ~Placement() = default;

  virtual Side side() const = 0;
  // For what has come to the host from here.
  virtual HostPlacement& host() = 0;

  // From the resolved rows. Or from `values` on the host, if a key's slot is its row's place there.
  virtual void gather(std::span<const Gathering> jobs, Values values) = 0;
  // Points the parts at their sums, which last until the next call. They end up here, or on the
  // host if that is `wanted`.
  virtual void sum_gradients(PackedLookup& lookup, std::span<const ConstMatrix> gradients,
                             Side wanted) = 0;
};

}  // namespace embertide
