#include "embertide/nn/loss.h"

#include "embertide/data/schema.h"
#include "support/helpers.h"

namespace embertide {
namespace {

TEST(Loss, GradientsOfWeightedLabelsMatchFiniteDifferences) {
  const std::vector<LabelFeature> labels = {{.loss = "binary", .loss_weight = 2},
                                            {.loss = "multiclass", .classes = {"a", "b", "c"}},
                                            {.loss = "regression", .loss_weight = 0.5F}};
  ASSERT_EQ(output_width(labels), 5U);
  const std::vector<float> truth = {1, 2, 0.3F, 0.25F, 0, -1};
  const std::vector<float> weights = {1, 3};
  std::vector<float> outputs = Random(1).floats(10);
  std::vector<float> gradient(10);
  const auto total = [&] {
    std::vector<double> losses(2, 1e9);
    find_losses(
        labels,
        {packed_matrix(truth.data(), 2, 3), weights.data(), packed_matrix(outputs.data(), 2, 5),
         0.5F, packed_matrix(gradient.data(), 2, 5), losses.data()},
        nullptr);
    return losses[0] + losses[1];
  };
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] += 0.01F;
    const double above = total();
    outputs[i] -= 0.02F;
    const double below = total();
    outputs[i] += 0.01F;
    total();
    EXPECT_NEAR(gradient[i], 0.5 * (above - below) / 0.02, 1e-3) << i;
  }
}

TEST(Loss, AnUnknownOneIsNamed) { EXPECT_ERROR(find_loss("hinge"), "there is no loss 'hinge'"); }

}  // namespace
}  // namespace embertide
