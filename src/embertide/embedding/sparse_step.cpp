#include "embertide/embedding/sparse_step.h"

#include <cmath>
#include <numeric>

#include "embertide/base/error.h"

namespace embertide {

SparseStep::SparseStep(Store& store, size_t weights, size_t trained)
    : store_(store), host_(store.threads()), held_(store), dense_(store, weights, trained) {
  if (store.device() != nullptr) judge_ = std::make_unique<DeviceJudge>(*store.device());
}

void SparseStep::clear(std::span<Table* const> tables) {
  held_.clear(tables);
  dense_.drop_held();
  parts_.clear();
  verdict_ = {};
  agreed_ = judged_ = false;
  if (judge_) judge_->forget_losses();
}

// Each process checks its own gradients before they are summed, and says so when it sends them. So
// the tables can be updated while the network's sums are still on their way.
void SparseStep::add(Lookup& lookup, std::span<const ConstMatrix> gradients, Placement& placement,
                     const Share& share) {
  Verdict own = {.loss = share.loss};
  const Communicator* others = store_.communicator();
  agreed_ = others != nullptr;
  side_ = agreed_ ? Side::host : placement.side();
  if (side_ == Side::device) judge_->add_losses(share.device_losses);
  if (others != nullptr) {
    dense_.keep_share(share.fraction);
    own.refused = !host_.within({{}, dense_.weights(), dense_.statistics()},
                                max_gradient / static_cast<float>(others->ranks()));
    if (!share.held) dense_.start_sum();
  } else {
    dense_.keep(side_);
  }
  lookup.route().send_back(gradients, placement, own, verdict_,
                           [&](std::span<const ConstMatrix> served, Placement& where) {
                             where.sum_gradients(lookup.keys(), served, side_);
                           });
  parts_.assign(lookup.keys().parts().begin(), lookup.keys().parts().end());
  resolved_ = true;
  if (!share.held) return;
  held_.add(parts_, side_);
  dense_.hold();
}

void SparseStep::take_held(std::span<Table* const> tables) {
  side_ = dense_.any_held_on(Side::host) ? Side::host : held_.side(tables);
  parts_ = held_.parts(tables, side_);
  resolved_ = false;
  dense_.take_held(side_);
}

void SparseStep::scale(float factor) {
  dense_.wait_for_sum();
  side_ == Side::host ? host_.scale(all(), factor) : judge_->scale(all(), factor);
}

bool SparseStep::is_within() {
  const bool on_host = side_ == Side::host;
  if (!on_host || (judge_ && judge_->has_losses())) {
    judge_->start(on_host ? Gradients{} : all(), 0);
    const DeviceVerdict found = judge_->read();
    verdict_.loss += found.loss;
    device_squares_ = found.squares;
    if (found.refused) return false;
  }
  return !on_host || host_.within(all(), max_gradient);
}

void SparseStep::judge_on_device(double clip_norm) {
  judge_->start(all(), clip_norm);
  judged_ = true;
}

std::vector<Table*> SparseStep::tables() const {
  std::vector<Table*> all;
  for (const KeyPart& part : parts_) {
    if (all.empty() || all.back() != part.table) all.push_back(part.table);
  }
  return all;
}

void SparseStep::validate(FunctionRef<std::string(const std::string&)> refusal) {
  together(agreed_ ? nullptr : store_.communicator(), [&] {
    const bool fine = agreed_ ? !verdict_.refused : is_within();
    if (fine && std::isfinite(verdict_.loss)) return;
    dense_.wait_for_sum();
    invalid(refusal(row_at_fault()));
  });
}

std::string SparseStep::row_at_fault() {
  if (side_ == Side::device && resolved_) return "";
  if (side_ == Side::device) parts_ = held_.parts(tables(), Side::host);
  for (const KeyPart& part : parts_) {
    const size_t dim = part.table->dim();
    for (size_t i = 0; i < part.keys.size(); ++i) {
      if (kernels().dense.within(part.gradients + i * dim, dim, max_gradient)) continue;
      return cat("key ", static_cast<int64_t>(part.keys[i]), " in table ",
                 in_quotes(part.table->name()));
    }
  }
  return "";
}

void SparseStep::clip(double norm) {
  dense_.wait_for_sum();
  Communicator* others = store_.communicator();
  Gradients own = all();
  if (others != nullptr && others->rank() > 0) own.weights = {};
  std::vector<double> squares = {side_ == Side::host ? host_.squares(own) : device_squares_};
  if (others != nullptr) squares = others->swap_values(std::vector(others->ranks(), squares[0]));
  const double found = std::sqrt(std::accumulate(squares.begin(), squares.end(), 0.0));
  if (const double factor = norm / (found + 1e-6); factor < 1) scale(static_cast<float>(factor));
}

void SparseStep::apply(FunctionRef<Update(const Table&)> update_of) {
  if (!resolved_) together(store_.communicator(), [&] { store_.resolve(parts_, Access::update); });
  try {
    store_.apply(parts_, update_of, {side_, resolved_ && side_ == Side::device, device_verdict()});
  } catch (const Error&) {
    dense_.wait_for_sum();
    throw;
  }
}

}  // namespace embertide
