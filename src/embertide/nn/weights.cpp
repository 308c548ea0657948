#include "embertide/nn/weights.h"

namespace embertide {
namespace {

constexpr size_t task_values = 32768;

}  // namespace

Weights::Weights(const Graph& graph, const Json& optimizer, uint64_t seed)
    : optimizer_(optimizer, OptimizerUse::network),
      count_(graph.weight_count()),
      trained_(graph.trained_count()),
      buffer_(count_ + optimizer_.state_size(trained_)) {
  graph.initialise(seed, values());
  optimizer_.reset_state(buffer_.data() + count_, trained_);
}

void Weights::apply(std::span<const float> gradients, const StepScale& scale, ThreadPool& threads) {
  const Update update = optimizer_.at(++clock_, scale);
  const size_t to_state = buffer_.size() > count_ ? count_ : 0;
  threads.run_ranges(trained_, task_values, [&](size_t begin, size_t end) {
    kernels().dense.update(update, &buffer_[begin], &buffer_[to_state + begin], trained_,
                           &gradients[begin], end - begin);
  });
  for (size_t i = trained_; i < count_; ++i) buffer_[i] += gradients[i];
}

}  // namespace embertide
