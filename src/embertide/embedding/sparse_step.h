#pragma once

#include "embertide/embedding/dense_gradients.h"
#include "embertide/embedding/host_placement.h"
#include "embertide/embedding/lookup.h"

namespace embertide {

// The second half of a step, for the trainer and for every other caller: gradients are taken,
// perhaps held for more to join them, checked, clipped and applied. No row changes before apply().
//
// The caller holds the store's lock. With a sharded store, the calls from add() on are collective,
// and give the same on every process.
class SparseStep {
 public:
  // One batch, as this process has it.
  struct Share {
    double loss = 0;     // summed over its rows
    float fraction = 1;  // of the rows over all processes
    bool held = false;   // whether the step has several batches
  };

  // With a network of `weights` values, of which the first `trained` are no statistics.
  explicit SparseStep(Store& store, size_t weights = 0, size_t trained = 0)
      : store_(store),
        host_(store.threads()),
        held_(store.threads()),
        dense_(store, weights, trained) {}

  DenseGradients& dense() { return dense_; }
  // Those of the keys that this process owns. A caller may add to them directly.
  HeldGradients& held() { return held_; }
  Placement& host() { return host_; }
  double loss() const { return verdict_.loss; }
  // Forgets the last step, and what is held for these tables.
  void clear(std::span<Table* const> tables);

  // Takes the gradients of a lookup's outputs, once dense() has the network's. They stay on a
  // device, unless they must join those of other batches or processes.
  void add(Lookup& lookup, std::span<const ConstMatrix> gradients, Placement& placement,
           const Share& share);
  // Makes what is held for these tables the step's gradients. A network's statistics are averaged.
  void take_held(std::span<Table* const> tables);

  void scale(float factor);
  // Throws unless the loss is finite and every gradient is within `max_gradient`. The message is
  // `refusal`'s, which is given the name of a row at fault, or "".
  void validate(FunctionRef<std::string(const std::string&)> refusal);
  // Scales validated gradients down to this L2 norm, over all rows and weights.
  void clip(double norm);
  // Updates the rows, or throws if one of 16 bits would overflow. The network's sum over the
  // processes may still be under way.
  void apply(FunctionRef<Update(const Table&)> update_of);

 private:
  Gradients all() { return {parts_, dense_.weights(), dense_.statistics()}; }
  std::string row_at_fault() const;

  Store& store_;
  HostPlacement host_;
  HeldGradients held_;
  DenseGradients dense_;
  std::vector<KeyPart> parts_;
  Placement* placement_ = &host_;  // where they are
  bool resolved_ = false;
  Verdict verdict_;
  bool agreed_ = false;  // whether the verdict is that of all processes on all gradients
};

}  // namespace embertide
