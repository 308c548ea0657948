#include "embertide/train/gradients.h"

#include <atomic>
#include <cmath>
#include <numeric>
#include "embertide/base/trace.h"

namespace embertide {

Gradients::Gradients(Model& model, DeviceBatch* batch)
    : model_(model), store_(*model.store()), communicator_(store_.communicator()), batch_(batch) {
  network_.assign(model.graph().weight_count(), 0);
}

// It is made at its first use, when the store is locked.
DeviceGradients& Gradients::device() {
  if (!device_) {
    device_ = std::make_unique<DeviceGradients>(*store_.device(), network_.size(),
                                                model_.graph().trained_count());
  }
  return *device_;
}

std::span<float> Gradients::network() { return batch_ != nullptr ? device().network() : network_; }

std::span<float> Gradients::network_on_host() {
  if (side_ == Side::device) device().bring_network(network_);
  return network_;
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
  if (batch_ != nullptr) {
    sum_on_device(ready, fields, several);
  } else {
    asked.sum_gradients(fields, rows_, store_.threads());
  }
  if (ready.batch.rows == 0) std::ranges::fill(network_, 0.0F);
  parts_.assign(asked.parts().begin(), asked.parts().end());
  if (communicator_ == nullptr) {
    loss_ += loss;
  } else {
    share(ready, loss, several);
  }
  if (several) set_aside();
}

void Gradients::sum_on_device(ReadyBatch& ready, std::span<const ConstMatrix> fields,
                              bool several) {
  DeviceLookup& lookup = batch_->lookup(false);
  device_rows_ = lookup.sum_gradients(ready.trained.asked, fields);
  side_ = several || communicator_ != nullptr ? Side::host : Side::device;
  if (side_ == Side::device) {
    const Span span(Stage::backward);
    squares_ = device().squares(device_rows_, max_gradient);
  } else {
    lookup.bring_sums(ready.trained.asked, rows_);
    device().bring_network(network_);
  }
}

// Each process checks its own gradients before they are summed, and says so when it sends them. So
// the tables can be updated while the network's sums are still on their way.
void Gradients::share(ReadyBatch& ready, double loss, bool several) {
  const float weight = static_cast<float>(ready.batch.rows) / static_cast<float>(ready.all_rows);
  for (float& change : std::span(network_).subspan(model_.graph().trained_count()))
    change *= weight;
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
  for (float& change : std::span(network_).subspan(model_.graph().trained_count())) {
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
  if (side_ == Side::device) return std::isfinite(loss_) && !std::isnan(squares_);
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
  if (side_ == Side::device) return std::sqrt(squares_);
  settle();
  const bool first = communicator_ == nullptr || communicator_->rank() == 0;
  std::vector<double> shares = {
      squares(runs(std::span(network_).first(first ? model_.graph().trained_count() : 0)))};
  if (communicator_ != nullptr) {
    shares = communicator_->swap_values(std::vector(communicator_->ranks(), shares[0]));
  }
  return std::sqrt(std::accumulate(shares.begin(), shares.end(), 0.0));
}

void Gradients::scale(float factor) {
  if (side_ == Side::device) return device().scale(device_rows_, factor);
  settle();
  const std::vector<std::span<float>> all =
      runs(std::span(network_).first(model_.graph().trained_count()));
  store_.threads().run(all.size(), [&](size_t i) {
    for (float& value : all[i]) value *= factor;
  });
}

void Gradients::apply(const StepScale& scale) {
  Span span(Stage::update);
  store_.apply(parts_, scale, side_);
  span.enter(Stage::weights);
  settle();
  if (batch_ != nullptr && side_ == Side::host) device().send_network(network_);
  model_.weights().apply(network(), scale, store_.threads());
}

}  // namespace embertide
