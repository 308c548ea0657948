#include "embertide/train/gradients.h"

#include <atomic>
#include <cmath>
#include <numeric>

namespace embertide {

Gradients::Gradients(Model& model)
    : model_(model), store_(*model.store()), communicator_(store_.communicator()) {
  network_.assign(model.graph().weight_count(), 0);
}

void Gradients::clear() {
  loss_ = 0;
  refused_ = false;
  batches_aside_ = 0;
  parts_.clear();
  for (auto& [number, rows] : rows_aside_) rows.clear();
}

void Gradients::add(ReadyBatch& ready, std::span<const ConstMatrix> fields, double loss,
                    bool several) {
  PackedLookup& asked = ready.trained.asked;
  asked.sum_gradients(fields, rows_, store_.threads());
  parts_.assign(asked.parts().begin(), asked.parts().end());
  if (communicator_ == nullptr) {
    loss_ += loss;
  } else {
    share(ready, loss, several);
  }
  if (several) set_aside();
}

// Each process checks its own gradients before they are summed, and says so when it sends them. So
// the tables can be updated while the network's sums are still on their way.
void Gradients::share(ReadyBatch& ready, double loss, bool several) {
  const float weight = static_cast<float>(ready.batch.rows) / static_cast<float>(ready.all_rows);
  for (float& change : network().subspan(model_.graph().trained_count())) change *= weight;
  const bool fine = within(max_gradient / static_cast<float>(communicator_->ranks()));
  if (!several) reduction_ = communicator_->start_all_reduce(network_);

  ReadyBatch::Keys& keys = ready.trained;
  for (const Exchange::Note& note :
       keys.exchange.send_gradients(*communicator_, parts_, 1, {loss, fine ? 0.0 : 1.0})) {
    loss_ += note[0];
    refused_ |= note[1] != 0;
  }
  keys.owned.sum_gradients(keys.exchange.served_gradients(), rows_, store_.threads());
  parts_.assign(keys.owned.parts().begin(), keys.owned.parts().end());
}

void Gradients::set_aside() {
  for (const KeyPart& part : parts_) {
    Table& table = *part.table;
    const FieldIds ids = {.table = &table, .keys = part.keys};
    const ConstMatrix sums = packed_matrix(part.gradients, part.keys.size(), table.dim());
    rows_aside_.try_emplace(table.number(), table)
        .first->second.add({&ids, 1}, {&sums, 1}, store_.threads());
  }
  network_aside_.resize(network_.size());
  kernels().dense.copy(packed_matrix(network_.data(), 1, network_.size()),
                       packed_matrix(network_aside_.data(), 1, network_.size()),
                       batches_aside_++ > 0);
}

void Gradients::bring_back() {
  std::ranges::copy(network_aside_, network_.begin());
  for (float& change : network().subspan(model_.graph().trained_count())) {
    change /= static_cast<float>(batches_aside_);
  }
  parts_.clear();
  for (auto& [number, rows] : rows_aside_) {
    std::ranges::copy(rows.parts(store_.threads()), std::back_inserter(parts_));
  }
  store_.resolve(parts_, Access::update);
  if (communicator_ != nullptr) reduction_ = communicator_->start_all_reduce(network_);
}

void Gradients::settle() {
  if (const std::unique_ptr<Communicator::Request> request = std::move(reduction_)) request->wait();
}

std::vector<std::span<float>> Gradients::runs(std::span<float> network) {
  static constexpr size_t run_values = 16384;
  std::vector<std::span<float>> all;
  const auto add = [&all](std::span<float> values) {
    for (size_t at = 0; at < values.size(); at += run_values) {
      all.push_back(values.subspan(at, std::min(run_values, values.size() - at)));
    }
  };
  add(network);
  for (const KeyPart& part : parts_) add({part.gradients, part.keys.size() * part.table->dim()});
  return all;
}

bool Gradients::within(float limit) {
  const std::vector<std::span<float>> all = runs(network_);
  std::atomic<bool> fine{true};
  store_.threads().for_items(all.size() * 256).run(all.size(), [&](size_t i) {
    if (!kernels().dense.within(all[i].data(), all[i].size(), limit)) fine = false;
  });
  return fine;
}

bool Gradients::acceptable() {
  return std::isfinite(loss_) && (communicator_ != nullptr ? !refused_ : within(max_gradient));
}

double Gradients::squares(std::span<const std::span<float>> all) {
  std::vector<float> sums(all.size());
  store_.threads().run(all.size(), [&](size_t i) {
    kernels().dense.dot_rows(packed_matrix(all[i].data(), 1, all[i].size()), all[i].data(),
                             packed_matrix(&sums[i], 1, 1));
  });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

double Gradients::norm() {
  settle();
  const bool first = communicator_ == nullptr || communicator_->rank() == 0;
  std::vector<double> shares = {
      squares(runs(network().first(first ? model_.graph().trained_count() : 0)))};
  if (communicator_ != nullptr) {
    shares = communicator_->swap_values(std::vector(communicator_->ranks(), shares[0]));
  }
  return std::sqrt(std::accumulate(shares.begin(), shares.end(), 0.0));
}

void Gradients::scale(float factor) {
  settle();
  const std::vector<std::span<float>> all = runs(network().first(model_.graph().trained_count()));
  store_.threads().run(all.size(), [&](size_t i) {
    for (float& value : all[i]) value *= factor;
  });
}

void Gradients::apply(const StepScale& scale) {
  store_.apply(parts_, scale);
  settle();
  model_.weights().apply(network_, scale, store_.threads());
}

}  // namespace embertide
