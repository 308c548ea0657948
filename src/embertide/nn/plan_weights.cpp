#include "embertide/nn/plan_weights.h"

namespace embertide {

PlanWeights::PlanWeights(const Graph& graph, Mode mode, const ProductKernels* products)
    : graph_(graph), products_(products), packed_(2 * graph.nodes().size()) {
  for (size_t i = 0; products != nullptr && i < graph.nodes().size(); ++i) {
    const Node& node = graph.nodes()[i];
    if (!has_packed_product(node)) continue;
    add(2 * i);
    if (mode == Mode::training && graph.nodes()[node.inputs[0]].needs_gradient) add(2 * i + 1);
  }
}

Factor PlanWeights::source(size_t factor) const {
  const Parameter& weight = graph_.parameters()[graph_.nodes()[factor / 2].first_parameter];
  const ConstMatrix shape = packed_matrix(values_, weight.spec.rows, weight.spec.cols);
  return {values_ != nullptr ? weight.in(values_) : shape, factor % 2 == 0};
}

void PlanWeights::add(size_t factor) {
  constexpr size_t task_values = 8192;
  const Factor shape = source(factor);
  packed_[factor].resize(*products_, shape);
  const size_t columns = round_up(ceil_div(task_values, shape.rows()), panel_width);
  for (size_t begin = 0; begin < shape.cols(); begin += columns)
    tasks_.push_back({factor, begin, std::min(begin + columns, shape.cols())});
}

void PlanWeights::take(std::span<const float> values, ThreadPool& threads) {
  values_ = values.data();
  threads.for_items(values.size() / 16).run(tasks_.size(), [&](size_t index) {
    const auto [factor, begin, end] = tasks_[index];
    packed_[factor].pack(source(factor), begin, end);
  });
}

}  // namespace embertide
