#include "embertide/nn/plan.h"

#include "embertide/compute/vector_loops.h"
#include "support/all_layers.h"
#include "support/helpers.h"

namespace embertide {
namespace {

class Network : public AtEachLevel {
 protected:
  Network() { graph.initialise(1, weights); }

  std::unique_ptr<Plan> new_plan(Mode mode = Mode::training) {
    return Plan::of(graph, mode, Whole::inputs, threads);
  }

  // The sum of the outputs, whose gradients it finds.
  double run(Plan& plan) {
    plan.bind({4, {{"h", offsets}}});
    const float* next = inputs.data();
    for (size_t input = 0; input < 3; ++input) {
      const Matrix value = plan.batch().value(input);
      kernels().dense.copy(packed_matrix(next, value.rows, value.cols), value, false);
      next += value.rows * value.cols;
    }
    PlanWeights packed(graph, Mode::training, &kernels().products);
    packed.take(weights, threads);
    const auto ones = [](const Tensors& block) {
      fill_matrix(block.output_gradient(), [](size_t, size_t) { return 1.0F; });
    };
    plan.train(packed, {.seed = 1, .step = 2}, [](const Tensors&) {}, ones, found);
    double total = 0;
    for (size_t row = 0; row < 4; ++row) total += *plan.batch().output().row(row);
    return total;
  }

  double slope(float& value) {
    const auto plan = new_plan();
    const float original = std::exchange(value, value + 0.01F);
    const double above = run(*plan);
    value = original - 0.01F;
    const double below = run(*plan);
    value = original;
    return (above - below) / 0.02;
  }

  ThreadPool threads{2};
  Graph graph = graph_of(all_layers);
  std::vector<uint32_t> offsets = {0, 0, 3, 4, 6};
  std::vector<float> weights = std::vector<float>(graph.weight_count());
  std::vector<float> found = weights;
  std::vector<float> inputs = Random(2).floats(4 * 5 + 4 * 3 + 6 * 2);
};
RUN_AT_EACH_LEVEL(Network);

TEST_P(Network, GradientsMatchFiniteDifferences) {
  const auto plan = new_plan();
  // The second pass finds every buffer dirty.
  for (int pass = 0; pass < 2; ++pass) run(*plan);
  const std::vector<float> gradients = found;
  for (size_t i = 0; i < graph.trained_count(); ++i)
    ASSERT_NEAR(gradients[i], slope(weights[i]), 3e-4) << i;
  for (size_t i = 0; i < 20; ++i) {
    ASSERT_NEAR(plan->batch().gradient(0).row(i / 5)[i % 5], slope(inputs[i]), 3e-4) << i;
  }
  for (size_t i = 0; i < 12; ++i) {
    ASSERT_NEAR(plan->batch().gradient(2).row(i / 2)[i % 2], slope(inputs[32 + i]), 3e-4) << i;
  }
  EXPECT_EQ(plan->batch().gradient(1).data, nullptr);
}

TEST_P(Network, HasTheBitsOfEveryLevelThatFusesProducts) {
  const auto passes = [&] {
    const double total = run(*new_plan());
    return std::pair(total, found);
  };
  const auto first = passes();
  use_level(supported_levels().back());
  const auto best = passes();
  if (GetParam() != "baseline") {
    EXPECT_EQ(first, best);
  }
  for (size_t i = 0; i < found.size(); ++i) ASSERT_NEAR(first.second[i], best.second[i], 1e-5);
}

TEST_P(Network, InputsLieInsideTheirConcatAndInferenceHasNoGradients) {
  const auto plan = new_plan(Mode::inference);
  plan->bind({4, {{"h", offsets}}});
  const Tensors& batch = plan->batch();
  EXPECT_NE(batch.value(0).data, nullptr);
  EXPECT_EQ(batch.value(0).data, batch.value(6).data);
  EXPECT_EQ(batch.value(1).data, batch.value(6).data + 5);
  for (size_t node = 0; node < graph.nodes().size(); ++node) {
    EXPECT_EQ(batch.gradient(node).data, nullptr);
  }
}

std::vector<float> dropout_mask(Mode mode, size_t rows, const StepPlace& place) {
  ThreadPool threads(2);
  const Graph graph(
      {{"x", {"", {100}}, true}},
      {Json::parse(R"({"name": "d", "type": "dropout", "inputs": ["x"], "rate": 0.2})")});
  const auto plan = Plan::of(graph, mode, Whole::needed, threads);
  const PlanWeights weights(graph, mode, &kernels().products);
  const auto one = [](size_t, size_t) { return 1.0F; };
  const auto fill = [&](const Tensors& block) { fill_matrix(block.value(0), one); };
  const auto loss = [&](const Tensors& block) { fill_matrix(block.output_gradient(), one); };
  plan->bind({rows, {}});
  mode == Mode::training ? plan->train(weights, place, fill, loss, {})
                         : plan->forward(weights, 0, fill);
  std::vector<float> mask(rows * 100);
  kernels().dense.copy(plan->batch().output(), packed_matrix(mask.data(), rows, 100), false);
  return mask;
}

TEST(Dropout, FollowsSeedStepAndPlaceInTheGlobalBatch) {
  const auto training = Mode::training;
  const std::vector<float> mask = dropout_mask(training, 1000, {1, 2, 0});
  const auto dropped = std::ranges::count(mask, 0.0F);
  EXPECT_NEAR(static_cast<double>(dropped), 20'000, 500);
  EXPECT_EQ(std::ranges::count(mask, 1.25F), 100'000 - dropped);
  EXPECT_EQ(dropout_mask(training, 400, {1, 2, 600}),
            std::vector(mask.begin() + 60'000, mask.end()));
  EXPECT_NE(dropout_mask(training, 1000, {1, 3, 0}), mask);
  EXPECT_NE(dropout_mask(training, 1000, {2, 2, 0}), mask);
  EXPECT_EQ(dropout_mask(Mode::inference, 2, {}), std::vector<float>(200, 1));
}

TEST(Plan, ANamedOutputKeepsBuffersOfItsOwn) {
  const Graph graph = graph_of(R"([
    {"name": "mean", "type": "pool", "inputs": ["history"], "mode": "mean"},
    {"name": "all", "type": "concat", "inputs": ["rows", "dense", "mean"]},
    {"name": "mean", "type": "output", "inputs": ["mean"]}])");
  ThreadPool threads(1);
  const auto plan = Plan::of(graph, Mode::inference, Whole::all, threads);
  const std::vector<uint32_t> offsets = {0, 1, 2};
  plan->bind({2, {{"h", offsets}}});
  EXPECT_EQ(graph.outputs().at(1).name, "mean");
  EXPECT_EQ(plan->batch().output().cols, 10U);
  EXPECT_EQ(plan->batch().output(1).cols, 2U);
  EXPECT_NE(plan->batch().output(1).data, plan->batch().output().data + 8);
}

TEST(Graph, ANamedOutputHasOneNameAndARowASampleAndLeadsToTheTrainedOne) {
  EXPECT_ERROR(graph_of(R"([{"name": "o", "type": "output", "inputs": ["history"]}])"),
               "cannot be (ragged h, 2)");
  EXPECT_ERROR(graph_of(R"([{"name": "o", "type": "output", "inputs": ["rows"]},
                            {"name": "o", "type": "output", "inputs": ["dense"]}])"),
               "a name of its own");
  EXPECT_ERROR(graph_of(R"([{"name": "r", "type": "relu", "inputs": ["rows"]},
                            {"name": "o", "type": "output", "inputs": ["dense"]}])"),
               "'dense' does not lead to the graph's output");
}

TEST(Graph, MistakesNameTheLayerAndTheShapes) {
  EXPECT_ERROR(graph_of(R"([{"name": "c", "type": "concat", "inputs": ["rows", "history"]}])"),
               "layer 'c': it cannot join (batch, 5) and (ragged h, 2)");
  EXPECT_ERROR(
      graph_of(R"([{"name": "r", "type": "reshape", "inputs": ["rows"], "dims": [2, 3]}])"),
      "cannot reshape (batch, 5) to (batch, 2, 3)");
  EXPECT_ERROR(graph_of(R"([{"name": "r", "type": "relu", "inputs": ["r"]}])"),
               "nothing before it is named 'r'");
  EXPECT_ERROR(graph_of(R"([{"name": "r", "type": "relu", "inputs": ["rows"]}])"),
               "'dense' does not lead to the graph's output");
}

}  // namespace
}  // namespace embertide
