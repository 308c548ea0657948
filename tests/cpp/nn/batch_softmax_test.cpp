#include <cmath>

#include "embertide/compute/vector_loops.h"
#include "embertide/nn/plan.h"
#include "embertide/nn/targets.h"
#include "support/helpers.h"

namespace embertide {
namespace {

class SoftmaxOverBatch : public AtEachLevel {
 protected:
  static constexpr size_t rows = 70;
  static constexpr size_t dim = 19;

  SoftmaxOverBatch() {
    for (uint32_t row = 0; row < rows; ++row) offsets.push_back(offsets.back() + row % 5);
    values[0] = Random(1).floats(offsets.back() * dim);
    values[1] = Random(2).floats(rows * dim);
    values[2] = Random(3).floats(rows * TargetColumns<Matrix>::width);
    for (size_t query = 0; query < offsets.back(); ++query)
      targets().answer(query) = static_cast<float>(query * query % (rows - 1));
    targets().offset(rows - 1) = TargetColumns<Matrix>::never;
  }

  TargetColumns<Matrix> targets() {
    return {packed_matrix(values[2].data(), rows, TargetColumns<Matrix>::width)};
  }

  double loss_of(size_t sample, size_t query) {
    std::vector<double> scores(rows);
    for (size_t i = 0; i < rows * dim; ++i)
      scores[i / dim] += double{values[0][query * dim + i % dim]} * values[1][i];
    const double own = scores[static_cast<size_t>(targets().answer(query))];
    for (size_t other = offsets[sample]; other < offsets[sample + 1]; ++other)
      scores[static_cast<size_t>(targets().answer(other))] = -HUGE_VAL;
    double total = std::exp(own);
    for (size_t row = 0; row < rows; ++row) total += std::exp(scores[row] + targets().offset(row));
    return std::log(total) - own;
  }

  double trivial_loss() {
    double total = 0;
    for (size_t sample = 0; sample < rows; ++sample) {
      for (size_t q = offsets[sample]; q < offsets[sample + 1]; ++q) total += loss_of(sample, q);
    }
    return total;
  }

  // The loss, and then the gradients of the queries and the candidates.
  std::vector<float> run(size_t thread_count) {
    ThreadPool threads(thread_count);
    const Graph graph(
        {{"q", {"h", {dim}}, true}, {"c", {"", {dim}}, true}, {"t", {"", {5}}, false}},
        {Json::parse(R"({"name": "loss", "type": "batch_softmax",
                                       "inputs": ["q", "c", "t"]})")});
    const auto plan = Plan::of(graph, Mode::training, Whole::inputs, threads);
    plan->bind({rows, {{"h", offsets}}});
    for (size_t input = 0; input < 3; ++input) {
      const Matrix to = plan->batch().value(input);
      kernels().dense.copy(packed_matrix(values[input].data(), to.rows, to.cols), to, false);
    }
    const PlanWeights weights(graph, Mode::training, &kernels().products);
    const auto halves = [](const Tensors& block) {
      fill_matrix(block.output_gradient(), [](size_t, size_t) { return 0.5F; });
    };
    plan->train(weights, {}, [](const Tensors&) {}, halves, {});
    std::vector<float> found = {*plan->batch().output().data * rows};
    for (size_t input = 0; input < 2; ++input) {
      const ConstMatrix slopes = plan->batch().gradient(input);
      for (size_t i = 0; i < slopes.rows * dim; ++i) found.push_back(slopes.row(i / dim)[i % dim]);
    }
    return found;
  }

  std::vector<uint32_t> offsets = {0};
  std::vector<float> values[3];
};
RUN_AT_EACH_LEVEL(SoftmaxOverBatch);

TEST_P(SoftmaxOverBatch, MatchesATrivialLossAndItsFiniteDifferences) {
  const std::vector<float> found = run(2);
  EXPECT_NEAR(found[0] / trivial_loss(), 1, 1e-5);
  for (size_t i = 0; i + 1 < found.size(); i += 97) {
    float& value = i < values[0].size() ? values[0][i] : values[1][i - values[0].size()];
    const float original = std::exchange(value, value + 0.01F);
    const double above = trivial_loss();
    value = original - 0.01F;
    ASSERT_NEAR(2 * found[i + 1], (above - trivial_loss()) / 0.02, 1e-3) << i;
    value = original;
  }
}

TEST_P(SoftmaxOverBatch, HasTheSameBitsOnAnyThreadsAndKeepsANaN) {
  EXPECT_EQ(run(1), run(3));
  values[1][5] = NAN;
  EXPECT_TRUE(std::isnan(run(2)[0]));
}

}  // namespace
}  // namespace embertide
