#include "embertide/nn/loss.h"

#include "embertide/nn/softmax.h"

namespace embertide {

size_t output_width(std::span<const LabelFeature> labels) {
  size_t width = 0;
  for (const LabelFeature& label : labels) width += label.outputs();
  return width;
}

float label_loss(const LabelFeature& label, const float* outputs, float truth, float* gradient) {
  if (label.task == Task::binary) {
    *gradient = sigmoid(*outputs) - truth;
    return logit_loss(*outputs, truth);
  }
  if (label.task == Task::regression) {
    *gradient = 2 * (*outputs - truth);
    return (*outputs - truth) * (*outputs - truth);
  }
  const auto right = static_cast<size_t>(truth);
  const float loss = softmax(outputs, 1, label.outputs(), gradient) - outputs[right];
  gradient[right] -= 1;
  return loss;
}

double batch_loss(std::span<const LabelFeature> labels, ConstMatrix outputs, const Batch& batch,
                  float scale, Matrix gradient) {
  double total = 0;
  for (size_t r = 0; r < outputs.rows; ++r) {
    const float* truth = batch.label_matrix().row(r);
    for (size_t first = 0; const LabelFeature& label : labels) {
      const float weight = (batch.weights.empty() ? 1 : batch.weights[r]) * label.loss_weight;
      float* slopes = gradient.row(r) + first;
      total += weight * label_loss(label, outputs.row(r) + first, *truth++, slopes);
      for (size_t i = 0; i < label.outputs(); ++i) slopes[i] *= scale * weight;
      first += label.outputs();
    }
  }
  return total;
}

void to_scores(const LabelFeature& label, float* outputs) {
  if (label.task == Task::binary) *outputs = sigmoid(*outputs);
  if (label.task == Task::multiclass) softmax(outputs, 1, label.outputs(), outputs);
}

}  // namespace embertide
