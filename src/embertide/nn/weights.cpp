#include "embertide/nn/weights.h"

#include <atomic>

namespace embertide {
namespace {

constexpr size_t task_values = 32768;

}  // namespace

Weights::Weights(const Graph& graph, const Json& optimizer, uint64_t seed)
    : optimizer_(optimizer, OptimizerUse::network),
      count_(graph.weight_count()),
      buffer_(count_ + optimizer_.state_size(count_)) {
  graph.initialise(seed, values());
  optimizer_.reset_state(buffer_.data() + count_, count_);
}

bool Weights::acceptable(std::span<const float> gradients, ThreadPool& threads) {
  std::atomic<bool> all{true};
  threads.run_ranges(gradients.size(), task_values, [&](size_t begin, size_t end) {
    if (!kernels().dense.within(&gradients[begin], end - begin, max_gradient)) all = false;
  });
  return all;
}

void Weights::apply(std::span<const float> gradients, ThreadPool& threads) {
  const Update update = optimizer_.at(++clock_);
  const size_t to_state = buffer_.size() > count_ ? count_ : 0;
  threads.run_ranges(count_, task_values, [&](size_t begin, size_t end) {
    kernels().dense.update(update, &buffer_[begin], &buffer_[to_state + begin], count_,
                           &gradients[begin], end - begin);
  });
}

}  // namespace embertide
