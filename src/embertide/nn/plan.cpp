#include "embertide/nn/plan.h"

#include "embertide/base/trace.h"
#include "embertide/compute/device_memory.h"
#include "embertide/nn/cpu_plan.h"
#include "embertide/nn/runner.h"

namespace embertide {
namespace {

// Takes the batch through one layer after another.
class DevicePlan final : public Plan {
 public:
  DevicePlan(const Graph& graph, Mode mode, Device& device)
      : Plan(graph, mode, Whole::all), on_cpu_(layout_) {
    for (const Node& node : graph.nodes())
      runners_.push_back(node.layer ? NetworkDevice::of(device).make_runner(node) : nullptr);
    while (arrays_.size() < layout_.arrays().size()) arrays_.emplace_back(device);
  }

  void bind(const Extents& extents) override {
    batch_.bind(extents,
                [&](size_t array, size_t values) { return arrays_[array].floats(values); });
    lane_samples_ = Lanes::samples_in_each(on_cpu_.sizes(extents.rows, batch_.most_rows()));
  }

  void forward(const PlanWeights& weights, size_t output, BlockTask fill) override {
    run_forward(weights, {}, output, fill);
  }

  void train(const PlanWeights& weights, const StepPlace& place, BlockTask fill, BlockTask loss,
             std::span<float> gradients) override {
    run_forward(weights, place, 0, fill);
    loss(batch_);
    const Span span(Stage::backward);
    for (size_t i = runners_.size(); i-- > 0;) {
      if (!runners_[i] || !layout_.graph().nodes()[i].needs_gradient) continue;
      Frame& frame = batch_.frame(i, place, weights.values(), gradients.data());
      if (!layout_.graph().nodes()[i].layer->needs_whole_batch())
        frame.lane_samples = lane_samples_;
      runners_[i]->backward(frame);
    }
  }

 private:
  void run_forward(const PlanWeights& weights, const StepPlace& place, size_t output,
                   BlockTask fill) {
    fill(batch_);
    for (size_t i = 0; i < runners_.size(); ++i) {
      if (runners_[i] && layout_.leads_to(i, output))
        runners_[i]->forward(batch_.frame(i, place, weights.values()));
    }
  }

  GradientSums on_cpu_;  // which settles the lanes
  size_t lane_samples_ = 0;
  std::vector<DeviceMemory> arrays_;
  std::vector<std::unique_ptr<Runner>> runners_;  // null for an input
};

}  // namespace

std::unique_ptr<Plan> Plan::of(const Graph& graph, Mode mode, Whole whole, ThreadPool& threads,
                               Device* device) {
  if (device != nullptr) return std::make_unique<DevicePlan>(graph, mode, *device);
  return std::make_unique<CpuPlan>(graph, mode, whole, threads);
}

}  // namespace embertide
