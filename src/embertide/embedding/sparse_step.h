#pragma once

#include "embertide/embedding/dense_gradients.h"
#include "embertide/embedding/device_judge.h"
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
    double loss = 0;                        // summed over its rows
    float fraction = 1;                     // of the rows over all processes
    bool held = false;                      // whether the step has several batches
    std::span<const double> device_losses;  // by row, in place of `loss`, if gradients stay there
  };

  // With a network of `weights` values, of which the first `trained` are no statistics.
  explicit SparseStep(Store& store, size_t weights = 0, size_t trained = 0);

  DenseGradients& dense() { return dense_; }
  // Those of the keys that this process owns. A caller may add to them directly.
  HeldGradients& held() { return held_; }
  Placement& host() { return host_; }
  // Where the step's gradients are.
  Side side() const { return side_; }
  double loss() const { return verdict_.loss; }
  // Forgets the last step, and what is held for these tables.
  void clear(std::span<Table* const> tables);

  // Takes the gradients of a lookup's outputs, once dense() has the network's. They stay on a
  // device, unless they must join those of other processes.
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
  // In place of those two, for gradients on the device. The host goes on, and the device leaves out
  // the updates that it is given the verdict for, if that is a refusal. At most one earlier verdict
  // may be unread, and if that is a refusal, so is this one.
  void judge_on_device(double clip_norm);
  // Null unless this step is judged so.
  const DeviceVerdict* device_verdict() const { return judged_ ? judge_->verdict() : nullptr; }
  // Waits for the oldest.
  DeviceVerdict read_verdict() { return judge_->read(); }
  void forget_verdicts() { judge_->forget_unread(); }
  // Those whose clocks apply() advances.
  std::vector<Table*> tables() const;

  // Updates the rows, or throws if one of 16 bits would overflow. The network's sum over the
  // processes may still be under way.
  void apply(FunctionRef<Update(const Table&)> update_of);

 private:
  Gradients all() { return {parts_, dense_.weights(), dense_.statistics()}; }
  std::string row_at_fault();
  bool is_within();

  Store& store_;
  HostPlacement host_;
  HeldGradients held_;
  DenseGradients dense_;
  std::vector<KeyPart> parts_;
  Side side_ = Side::host;
  std::unique_ptr<DeviceJudge> judge_;
  bool judged_ = false;
  double device_squares_ = 0;
  bool resolved_ = false;
  Verdict verdict_;
  bool agreed_ = false;  // whether the verdict is that of all processes on all gradients
};

}  // namespace embertide
