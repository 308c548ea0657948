#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "embertide/base/json.h"
#include "embertide/compute/update_math.h"

namespace embertide {

// Larger gradients are refused: sums of their squares would overflow the optimizer's state.
inline constexpr float max_gradient = 1e15F;

// PyTorch's SparseAdam adds eps before the bias correction, and its Adam and AdamW after.
enum class OptimizerUse : uint8_t { table, network };

// What a training loop says of one step.
struct StepScale {
  double rate = 1;  // multiplies the learning rate
  // The rows that the gradients are means over. FTRL's settings are meant for their sum.
  size_t rows = 1;
};

// An optimizer's settings. It holds no state: that lives beside the weights.
class Optimizer {
 public:
  Optimizer(const Json& settings, OptimizerUse use);

  UpdateRule rule() const { return update_.rule; }
  bool decays_rows() const { return row_decay_ > 0; }
  // Values of state for `count` weights.
  size_t state_size(size_t count) const;
  void reset_state(float* state, size_t count) const;
  // Whether it can go on from the other's state as that is.
  bool reads_state_of(const Optimizer& other) const;
  // Makes its state for weights that `before` has trained. That of another rule starts anew.
  void take_over(const Optimizer& before, std::span<const float> weights, const float* old_state,
                 float* state) const;
  // The update of step `clock`, counted from 1.
  Update at(uint64_t clock, const StepScale& scale = {}) const;

 private:
  void read_adam(const Json& settings);

  Update update_;
  double rate_;
  double weight_decay_ = 0;
  double row_decay_ = 0;
  double beta1_ = 0;
  double beta2_ = 0;
  bool eps_after_correction_;
  float initial_accumulator_ = 0;
};

}  // namespace embertide
