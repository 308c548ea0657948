#include "embertide/embedding/sparse_step.h"

#include <cmath>
#include <numeric>

#include "embertide/base/error.h"

namespace embertide {

void SparseStep::clear(std::span<Table* const> tables) {
  held_.clear(tables);
  dense_.drop_held();
  parts_.clear();
  verdict_ = {};
  agreed_ = false;
}

// Each process checks its own gradients before they are summed, and says so when it sends them. So
// the tables can be updated while the network's sums are still on their way.
void SparseStep::add(Lookup& lookup, std::span<const ConstMatrix> gradients, Placement& placement,
                     const Share& share) {
  Verdict own = {.loss = share.loss};
  const Communicator* others = store_.communicator();
  agreed_ = others != nullptr;
  placement_ = share.held || agreed_ ? &placement.host() : &placement;
  if (others != nullptr) {
    dense_.keep_share(share.fraction);
    own.refused = !host_.within({{}, dense_.weights(), dense_.statistics()},
                                max_gradient / static_cast<float>(others->ranks()));
    if (!share.held) dense_.start_sum();
  } else {
    dense_.keep(placement_->side());
  }
  lookup.route().send_back(gradients, placement, own, verdict_,
                           [&](std::span<const ConstMatrix> served, Placement& where) {
                             where.sum_gradients(lookup.keys(), served, placement_->side());
                           });
  parts_.assign(lookup.keys().parts().begin(), lookup.keys().parts().end());
  resolved_ = true;
  if (!share.held) return;
  for (const KeyPart& part : parts_) held_.add({&part, 1});
  dense_.hold();
}

void SparseStep::take_held(std::span<Table* const> tables) {
  parts_ = held_.parts(tables);
  placement_ = &host_;
  resolved_ = false;
  dense_.take_held();
}

void SparseStep::scale(float factor) {
  dense_.wait_for_sum();
  placement_->scale(all(), factor);
}

void SparseStep::validate(FunctionRef<std::string(const std::string&)> refusal) {
  together(agreed_ ? nullptr : store_.communicator(), [&] {
    const bool fine = agreed_ ? !verdict_.refused : placement_->within(all(), max_gradient);
    if (fine && std::isfinite(verdict_.loss)) return;
    dense_.wait_for_sum();
    invalid(refusal(row_at_fault()));
  });
}

std::string SparseStep::row_at_fault() const {
  if (placement_->side() != Side::host) return "";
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
  std::vector<double> squares = {placement_->squares(own)};
  if (others != nullptr) squares = others->swap_values(std::vector(others->ranks(), squares[0]));
  const double found = std::sqrt(std::accumulate(squares.begin(), squares.end(), 0.0));
  if (const double factor = norm / (found + 1e-6); factor < 1) scale(static_cast<float>(factor));
}

void SparseStep::apply(FunctionRef<Update(const Table&)> update_of) {
  if (!resolved_) together(store_.communicator(), [&] { store_.resolve(parts_, Access::update); });
  try {
    store_.apply(parts_, update_of, placement_->side());
  } catch (const Error&) {
    dense_.wait_for_sum();
    throw;
  }
}

}  // namespace embertide
