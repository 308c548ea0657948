#include "embertide/embedding/device_judge.h"

#include <cstring>

namespace embertide {

DeviceJudge::DeviceJudge(Device& device)
    : device_(device),
      checked_(device),
      scaled_(device),
      room_(device),
      verdict_(device),
      copies_(device, Space::pinned) {}

// Allocated at its first use, since each view of a store has a judge, and most never step.
DeviceVerdict* DeviceJudge::own_verdict() {
  copies_.reserve(2 * sizeof(DeviceVerdict));
  return reinterpret_cast<DeviceVerdict*>(verdict_.reserve(sizeof(DeviceVerdict)));
}

double* DeviceJudge::room(size_t terms) {
  return reinterpret_cast<double*>(room_.reserve(tree_room(terms) * sizeof(double)));
}

void DeviceJudge::add_losses(std::span<const double> losses) {
  device_.add_losses({losses.data(), losses.size(), std::exchange(has_loss_, true),
                      room(losses.size()), own_verdict()});
}

// Neighbouring parts become one run.
Runs<DeviceValues> DeviceJudge::send(const Gradients& gradients, Parcel& parcel) {
  std::vector<DeviceValues> runs;
  size_t items = 0;
  const float* end = nullptr;
  const auto add = [&](std::span<float> values, bool statistics) {
    if (values.empty()) return;
    if (values.data() != end || statistics) runs.push_back({items, values.data(), statistics});
    items += values.size();
    end = values.data() + values.size();
  };
  for (const KeyPart& part : gradients.parts) add(part.gradient_span(), false);
  add(gradients.weights, false);
  add(gradients.statistics, true);
  parcel.reset();
  const Runs<DeviceValues> sent = parcel.put(runs, items);
  parcel.send();
  return sent;
}

void DeviceJudge::scale(const Gradients& gradients, float factor) {
  device_.scale(send(gradients, scaled_), factor, nullptr);
}

void DeviceJudge::start(const Gradients& gradients, double clip_norm) {
  const Runs<DeviceValues> values = send(gradients, checked_);
  device_.survey({values, max_gradient, clip_norm, std::exchange(has_loss_, false),
                  !unread_.empty(), room(values.items), own_verdict()});
  if (clip_norm > 0) device_.scale(values, 1, own_verdict());
  device_.copy(Stream::compute, copies_.bytes() + started_ % 2 * sizeof(DeviceVerdict),
               own_verdict(), sizeof(DeviceVerdict), Side::host);
  unread_.push_back(device_.mark(Stream::compute));
  ++started_;
}

// The wait is mostly for the backward pass.
DeviceVerdict DeviceJudge::read() {
  const Span span(Stage::backward);
  const size_t turn = (started_ - unread_.size()) % 2;
  const Mark came = unread_.front();
  unread_.pop_front();
  device_.wait(came);
  DeviceVerdict verdict;
  std::memcpy(&verdict, copies_.bytes() + turn * sizeof verdict, sizeof verdict);
  return verdict;
}

}  // namespace embertide
