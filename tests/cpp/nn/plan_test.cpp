#include "embertide/nn/plan.h"

#include "support/all_layers.h"
#include "support/helpers.h"

namespace embertide {
namespace {

class Network : public AtEachLevel {
 protected:
  Network() { graph.initialise(1, weights); }

  // The sum of the outputs.
  double run(Plan& plan) {
    plan.bind({4, {{"h", offsets}}});
    const float* next = inputs.data();
    for (size_t input = 0; input < 3; ++input) {
      const Matrix value = plan.value(input);
      kernels().dense.copy(packed_matrix(next, value.rows, value.cols), value, false);
      next += value.rows * value.cols;
    }
    plan.forward(weights, {.seed = 1, .step = 2});
    double total = 0;
    for (size_t row = 0; row < 4; ++row) total += *plan.output().row(row);
    return total;
  }

  double slope(float& value) {
    Plan plan(graph, Plan::Mode::training, threads);
    const float original = std::exchange(value, value + 0.01F);
    const double above = run(plan);
    value = original - 0.01F;
    const double below = run(plan);
    value = original;
    return (above - below) / 0.02;
  }

  ThreadPool threads{2};
  Graph graph = graph_of(all_layers);
  std::vector<uint32_t> offsets = {0, 0, 3, 4, 6};
  std::vector<float> weights = std::vector<float>(graph.weight_count());
  std::vector<float> inputs = Random(2).floats(4 * 5 + 4 * 3 + 6 * 2);
};
RUN_AT_EACH_LEVEL(Network);

TEST_P(Network, GradientsMatchFiniteDifferences) {
  Plan plan(graph, Plan::Mode::training, threads);
  std::vector<float> gradients(weights.size());
  // The second pass finds every buffer dirty.
  for (int pass = 0; pass < 2; ++pass) {
    run(plan);
    for (size_t row = 0; row < 4; ++row) *plan.output_gradient().row(row) = 1;
    plan.backward(gradients);
  }
  for (size_t i = 0; i < graph.trained_count(); ++i)
    ASSERT_NEAR(gradients[i], slope(weights[i]), 3e-4) << i;
  for (size_t i = 0; i < 20; ++i) {
    ASSERT_NEAR(plan.gradient(0).row(i / 5)[i % 5], slope(inputs[i]), 3e-4) << i;
  }
  for (size_t i = 0; i < 12; ++i) {
    ASSERT_NEAR(plan.gradient(2).row(i / 2)[i % 2], slope(inputs[32 + i]), 3e-4) << i;
  }
  EXPECT_EQ(plan.gradient(1).data, nullptr);
}

TEST_P(Network, GivesTheBaselinesBits) {
  const auto passes = [&] {
    Plan plan(graph, Plan::Mode::training, threads);
    const double total = run(plan);
    std::vector<float> gradients(weights.size());
    for (size_t row = 0; row < 4; ++row) *plan.output_gradient().row(row) = 1;
    plan.backward(gradients);
    return std::pair(total, gradients);
  };
  const auto found = passes();
  use_level("baseline");
  EXPECT_EQ(found, passes());
}

TEST_P(Network, InputsLieInsideTheirConcatAndInferenceHasNoGradients) {
  Plan plan(graph, Plan::Mode::inference, threads);
  run(plan);
  EXPECT_EQ(plan.value(0).data, plan.value(6).data);
  EXPECT_EQ(plan.value(1).data, plan.value(6).data + 5);
  for (size_t node = 0; node < graph.nodes().size(); ++node) {
    EXPECT_EQ(plan.gradient(node).data, nullptr);
  }
}

std::vector<float> dropout_mask(Plan::Mode mode, size_t rows, const StepPlace& place) {
  ThreadPool threads(2);
  const Graph graph(
      {{"x", {"", {100}}, true}},
      {Json::parse(R"({"name": "d", "type": "dropout", "inputs": ["x"], "rate": 0.2})")});
  Plan plan(graph, mode, threads);
  plan.bind({rows, {}});
  for (size_t row = 0; row < rows; ++row) std::fill_n(plan.value(0).row(row), 100, 1.0F);
  plan.forward({}, place);
  std::vector<float> mask(rows * 100);
  kernels().dense.copy(plan.output(), packed_matrix(mask.data(), rows, 100), false);
  return mask;
}

TEST(Dropout, FollowsSeedStepAndPlaceInTheGlobalBatch) {
  const auto training = Plan::Mode::training;
  const std::vector<float> mask = dropout_mask(training, 1000, {1, 2, 0});
  const auto dropped = std::ranges::count(mask, 0.0F);
  EXPECT_NEAR(static_cast<double>(dropped), 20'000, 500);
  EXPECT_EQ(std::ranges::count(mask, 1.25F), 100'000 - dropped);
  EXPECT_EQ(dropout_mask(training, 400, {1, 2, 600}),
            std::vector(mask.begin() + 60'000, mask.end()));
  EXPECT_NE(dropout_mask(training, 1000, {1, 3, 0}), mask);
  EXPECT_NE(dropout_mask(training, 1000, {2, 2, 0}), mask);
  EXPECT_EQ(dropout_mask(Plan::Mode::inference, 2, {}), std::vector<float>(200, 1));
}

TEST(Plan, ANamedOutputKeepsBuffersOfItsOwn) {
  const Graph graph = graph_of(R"([
    {"name": "mean", "type": "pool", "inputs": ["history"], "mode": "mean"},
    {"name": "all", "type": "concat", "inputs": ["rows", "dense", "mean"]},
    {"name": "mean", "type": "output", "inputs": ["mean"]}])");
  ThreadPool threads(1);
  Plan plan(graph, Plan::Mode::inference, threads);
  const std::vector<uint32_t> offsets = {0, 1, 2};
  plan.bind({2, {{"h", offsets}}});
  EXPECT_EQ(graph.outputs().at(1).name, "mean");
  EXPECT_EQ(plan.output().cols, 10U);
  EXPECT_EQ(plan.output(1).cols, 2U);
  EXPECT_NE(plan.output(1).data, plan.output().data + 8);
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
