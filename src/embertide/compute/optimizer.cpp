#include "embertide/compute/optimizer.h"

#include <algorithm>
#include <cmath>

#include "embertide/base/error.h"

namespace embertide {

Optimizer::Optimizer(const Json& settings, OptimizerUse use)
    : rate_(settings["lr"].number()),
      eps_after_correction_(
          settings.get("eps_after_correction", use == OptimizerUse::network).boolean()) {
  enum Type : uint8_t { sgd, adagrad, rowwise_adagrad, adam, adamw, ftrl, rowwise_adam };
  const size_t type = settings["type"].choice(
      {"sgd", "adagrad", "rowwise_adagrad", "adam", "adamw", "ftrl", "rowwise_adam"});
  const auto number = [&](const char* name) { return static_cast<float>(settings[name].number()); };
  update_.l2 = number("l2");
  // A network has no rows to share a moment.
  const bool has_rows = use == OptimizerUse::table;
  if (has_rows) row_decay_ = settings.get("row_decay", 0.0).number();
  if (type == sgd) {
    update_.momentum = number("momentum");
    update_.nesterov = settings["nesterov"].boolean();
    update_.rule = update_.momentum == 0 ? UpdateRule::sgd : UpdateRule::momentum;
  } else if (type == adagrad || type == rowwise_adagrad) {
    const bool by_row = type == rowwise_adagrad && has_rows;
    update_.rule = by_row ? UpdateRule::rowwise_adagrad : UpdateRule::adagrad;
    update_.eps = number("eps");
    initial_accumulator_ = number("initial_accumulator_value");
  } else if (type == ftrl) {
    update_.rule = UpdateRule::ftrl;
    update_.l1 = number("l1");
    update_.beta = number("beta");
    initial_accumulator_ = number("initial_accumulator_value");
  } else {
    read_adam(settings);
    if (type == rowwise_adam && has_rows) update_.rule = UpdateRule::rowwise_adam;
  }
  if (type == adamw) {
    weight_decay_ = settings["weight_decay"].number();
    eps_after_correction_ = true;
  }
}

void Optimizer::read_adam(const Json& settings) {
  const std::vector<Json> betas = settings["betas"].items();
  if (betas.size() != 2) invalid("betas must hold two numbers, not ", betas.size());
  beta1_ = betas[0].number();
  beta2_ = betas[1].number();
  update_.rule = UpdateRule::adam;
  update_.eps = static_cast<float>(settings["eps"].number());
  update_.mean_rate = static_cast<float>(1 - beta1_);
  update_.square_rate = static_cast<float>(1 - beta2_);
}

size_t Optimizer::state_size(size_t count) const {
  size_t size = 0;
  with_row_math(update_.rule,
                [&]<typename Math>(Math) { size = Math::states * count + (Math::by_row ? 1 : 0); });
  return size;
}

void Optimizer::reset_state(float* state, size_t count) const {
  const size_t size = state_size(count);
  const size_t first = std::min(size, count);
  std::fill_n(state, first, initial_accumulator_);
  std::fill_n(state + first, size - first, 0.0F);
}

bool Optimizer::reads_state_of(const Optimizer& other) const {
  const Update& theirs = other.update_;
  if (rule() != UpdateRule::ftrl || other.rule() != rule()) return other.rule() == rule();
  return rate_ == other.rate_ && update_.l1 == theirs.l1 && update_.l2 == theirs.l2 &&
         update_.beta == theirs.beta;
}

void Optimizer::take_over(const Optimizer& before, std::span<const float> weights,
                          const float* old_state, float* state) const {
  const size_t count = weights.size();
  if (before.rule() == rule()) {
    std::copy_n(old_state, state_size(count), state);
  } else {
    reset_state(state, count);
  }
  if (rule() != UpdateRule::ftrl) return;
  // FTRL makes each weight from z, so z becomes what gives the present weight.
  const bool alike = reads_state_of(before);
  for (size_t i = 0; i < count; ++i) {
    float& z = state[count + i];
    if (alike && z != 0) continue;
    const float curvature =
        (update_.beta + std::sqrt(state[i])) / static_cast<float>(rate_) + update_.l2;
    z = weights[i] == 0 ? std::clamp(z, -update_.l1, update_.l1)
                        : -(weights[i] * curvature + std::copysign(update_.l1, weights[i]));
  }
}

Update Optimizer::at(uint64_t clock, const StepScale& scale) const {
  Update update = update_;
  // FTRL's weights are a function of its rate, so a schedule would shrink them all.
  const double scaled = update.rule == UpdateRule::ftrl ? rate_ : rate_ * scale.rate;
  update.pace = static_cast<float>(scale.rate);
  update.rate = static_cast<float>(scaled);
  update.keep = static_cast<float>(1 - scaled * weight_decay_);
  update.row_decay = static_cast<float>(std::min(scaled * row_decay_, 1.0));
  update.rows = static_cast<float>(scale.rows);
  if (update.rule != UpdateRule::adam && update.rule != UpdateRule::rowwise_adam) return update;
  const auto steps = static_cast<double>(clock);
  const double rate = scaled / (1 - std::pow(beta1_, steps));
  const double root_correction = std::sqrt(1 - std::pow(beta2_, steps));
  update.rate = static_cast<float>(eps_after_correction_ ? rate : rate * root_correction);
  update.root_scale = static_cast<float>(eps_after_correction_ ? 1 / root_correction : 1);
  return update;
}

}  // namespace embertide
