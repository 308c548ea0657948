#include "embertide/nn/weights.h"

#include <algorithm>

#include "embertide/base/error.h"

namespace embertide {
namespace {

constexpr size_t task_values = 2048;

}  // namespace

Weights::Weights(const Graph& graph, const Json& optimizer, uint64_t seed, Device* device)
    : optimizer_(optimizer, OptimizerUse::network),
      count_(graph.weight_count()),
      trained_(graph.trained_count()),
      buffer_(count_ + optimizer_.state_size(trained_)),
      device_(device) {
  graph.initialise(seed, values());
  optimizer_.reset_state(buffer_.data() + count_, trained_);
}

std::span<float> Weights::whole() {
  if (newer_ == Side::device) Parcel(*device_).download(on_device_->floats(), buffer_);
  newer_ = Side::host;
  return buffer_;
}

std::span<const float> Weights::in_use() {
  if (device_ == nullptr) return values();
  if (!on_device_) on_device_ = std::make_unique<DeviceMemory>(*device_);
  if (newer_ == Side::host) {
    Parcel(*device_).upload(buffer_, on_device_->floats(buffer_.size()));
    newer_.reset();
  }
  return {on_device_->floats(), count_};
}

void Weights::take_over(std::span<const float> given, const Json& before, uint64_t clock) {
  const Optimizer old(before, OptimizerUse::network);
  if (given.size() != count_ + old.state_size(trained_)) invalid("the network has another size");
  std::ranges::copy(given.first(count_), whole().begin());
  optimizer_.take_over(old, given.first(trained_), given.data() + count_, buffer_.data() + count_);
  clock_ = old.rule() == optimizer_.rule() ? clock : 0;
}

void Weights::apply(std::span<const float> gradients, const StepScale& scale, ThreadPool& threads,
                    const DeviceVerdict* verdict) {
  const Update update = optimizer_.at(++clock_, scale);
  if (device_ != nullptr) {
    in_use();
    device_->update_weights(
        {update, on_device_->floats(), gradients.data(), trained_, count_, verdict});
    newer_ = Side::device;
    return;
  }
  const size_t to_state = buffer_.size() > count_ ? count_ : 0;
  threads.for_items(trained_ / 16).run_ranges(trained_, task_values, [&](size_t begin, size_t end) {
    kernels().dense.update(update, &buffer_[begin], &buffer_[to_state + begin], trained_,
                           &gradients[begin], end - begin);
  });
  for (size_t i = trained_; i < count_; ++i) buffer_[i] += gradients[i];
}

}  // namespace embertide
