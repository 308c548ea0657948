#include "embertide/nn/loss.h"

#include "embertide/compute/softmax.h"

namespace embertide {

size_t output_width(std::span<const LabelFeature> labels) {
  size_t width = 0;
  for (const LabelFeature& label : labels) width += label.outputs();
  return width;
}

std::vector<LabelLoss> label_losses(std::span<const LabelFeature> labels) {
  std::vector<LabelLoss> losses(labels.size());
  std::ranges::transform(labels, losses.begin(), &LabelFeature::loss);
  return losses;
}

double batch_loss(std::span<const LabelFeature> labels, ConstMatrix outputs, const Batch& batch,
                  float scale, Matrix gradient) {
  const std::vector<LabelLoss> losses = label_losses(labels);
  double total = 0;
  for (size_t r = 0; r < outputs.rows; ++r) {
    total += row_loss(losses.data(), losses.size(), outputs.row(r), batch.label_matrix().row(r),
                      batch.weights.empty() ? 1 : batch.weights[r], scale, gradient.row(r));
  }
  return total;
}

void to_scores(const LabelFeature& label, float* outputs) {
  if (label.task == Task::binary) *outputs = sigmoid(*outputs);
  if (label.task == Task::multiclass) softmax(outputs, 1, label.outputs(), outputs);
}

}  // namespace embertide
