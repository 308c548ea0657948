// However a batch is cut into blocks and lanes, it gives what one block would.

#include "embertide/nn/plan.h"
#include "support/all_layers.h"
#include "support/helpers.h"
#include "support/modelled_tiles.h"

namespace embertide {
namespace {

// The last but one layer is large enough to be multiplied after the blocks.
constexpr const char* tower = R"([
  {"name": "seen", "type": "linear", "inputs": ["history"], "units": 7, "activation": "relu"},
  {"name": "mean", "type": "pool", "inputs": ["seen"], "mode": "mean"},
  {"name": "x", "type": "concat", "inputs": ["rows", "dense", "mean"]},
  {"name": "a", "type": "linear", "inputs": ["x"], "units": 401, "activation": "relu"},
  {"name": "drop", "type": "dropout", "inputs": ["a"], "rate": 0.5},
  {"name": "b", "type": "linear", "inputs": ["drop"], "units": 390, "activation": "relu"},
  {"name": "out", "type": "linear", "inputs": ["b"], "units": 1}])";

struct Passes {
  std::vector<float> outputs, weight_gradients, row_gradients, history_gradients;
  bool operator==(const Passes&) const = default;
};

struct PassSettings {
  size_t threads = 1;
  Whole whole = Whole::needed;
  const ProductKernels* products = &kernels().products;
};

void append_values(ConstMatrix matrix, std::vector<float>& values) {
  for (size_t r = 0; r < matrix.rows; ++r)
    values.insert(values.end(), matrix.row(r), matrix.row(r) + matrix.cols);
}

// Takes each of the `batches` of one series of samples, and joins or adds up what they give.
Passes passes_of(const char* layers, const std::vector<Range>& batches, const PassSettings& how) {
  ThreadPool threads(how.threads);
  const Graph graph = graph_of(layers);
  std::vector<float> values(graph.weight_count());
  graph.initialise(1, values);
  PlanWeights weights(graph, Mode::training, how.products);
  weights.take(values, threads);
  std::vector<uint32_t> starts = {0};
  for (uint32_t row = 0; row < batches.back().end; ++row) starts.push_back(starts.back() + row % 5);
  const std::vector<float> inputs = Random(3).floats(20 * starts.size());
  const auto plan = Plan::of(graph, Mode::training, how.whole, threads);
  Passes found = {.weight_gradients = std::vector<float>(values.size())};
  for (const Range batch : batches) {
    std::vector<uint32_t> offsets(&starts[batch.begin], &starts[batch.end] + 1);
    for (uint32_t& offset : offsets) offset -= starts[batch.begin];
    plan->bind({batch.size(), {{"h", offsets}}});
    const auto fill = [&](const Tensors& block) {
      for (size_t input = 0; input < 3; ++input) {
        const Matrix out = block.value(input);
        const size_t row =
            block.rows(input).begin + (input < 2 ? batch.begin : starts[batch.begin]);
        kernels().dense.copy(packed_matrix(&inputs[row * out.cols], out.rows, out.cols), out,
                             false);
      }
    };
    const auto loss = [](const Tensors& block) {
      kernels().dense.copy(block.output(), block.output_gradient(), false);
    };
    std::vector<float> gradients(values.size());
    plan->train(weights, {1, 2, batch.begin}, fill, loss, gradients);
    std::ranges::transform(gradients, found.weight_gradients, found.weight_gradients.begin(),
                           std::plus());
    append_values(plan->batch().output(), found.outputs);
    append_values(plan->batch().gradient(0), found.row_gradients);
    append_values(plan->batch().gradient(2), found.history_gradients);
  }
  return found;
}

double relative_distance(const std::vector<float>& found, const std::vector<float>& wanted) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    error += std::pow(double{found.at(i)} - wanted[i], 2);
    size += std::pow(double{wanted[i]}, 2);
  }
  return std::sqrt(error / size);
}

using Blocks = AtEachLevel;
RUN_AT_EACH_LEVEL(Blocks);

TEST_P(Blocks, GiveWhatSmallBatchesDo) {
  const Passes whole = passes_of(tower, {{0, 211}}, {});
  const Passes pieces =
      passes_of(tower, {{0, 1}, {1, 41}, {41, 84}, {84, 130}, {130, 170}, {170, 211}}, {});
  EXPECT_EQ(whole.outputs, pieces.outputs);
  EXPECT_EQ(whole.row_gradients, pieces.row_gradients);
  EXPECT_EQ(whole.history_gradients, pieces.history_gradients);
  EXPECT_LT(relative_distance(whole.weight_gradients, pieces.weight_gradients), 1e-6);
}

TEST_P(Blocks, KeepTheirBitsForAnyThreadsAndAnyTensorsKeptWhole) {
  const Passes alone = passes_of(all_layers, {{0, 1001}}, {});
  EXPECT_TRUE(passes_of(all_layers, {{0, 1001}}, {3, Whole::inputs}) == alone);
  EXPECT_TRUE(passes_of(all_layers, {{0, 1001}}, {2, Whole::all}) == alone);
}

TEST(BfloatBlocks, AreCloseToFloatsButNotEqual) {
  std::vector<const ProductKernels*> all = supported_bfloat_products();
  all.push_back(&modelled_amx_products);
  const Passes exact = passes_of(tower, {{0, 101}}, {});
  for (const ProductKernels* products : all) {
    const Passes found = passes_of(tower, {{0, 101}}, {.threads = 2, .products = products});
    EXPECT_NE(found.outputs, exact.outputs);
    EXPECT_LT(relative_distance(found.outputs, exact.outputs), 0.01) << products->name;
    // A few units fall on the other side of a ReLU.
    EXPECT_LT(relative_distance(found.weight_gradients, exact.weight_gradients), 0.1);
    EXPECT_LT(relative_distance(found.row_gradients, exact.row_gradients), 0.1);
  }
}

}  // namespace
}  // namespace embertide
