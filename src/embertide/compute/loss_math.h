#pragma once

#include "embertide/compute/softmax.h"

namespace embertide {

// Their losses are binary cross-entropy, the squared error and softmax cross-entropy.
enum class Task : uint8_t { binary, regression, multiclass };

struct LabelLoss {
  Task task = Task::binary;
  size_t outputs = 1;
  float weight = 1;

  // Of one row, unweighted. `gradient` gets a value for each output.
  ET_INLINE float operator()(const float* values, float truth, float* gradient) const {
    if (task == Task::binary) {
      *gradient = sigmoid(*values) - truth;
      return logit_loss(*values, truth);
    }
    if (task == Task::regression) {
      *gradient = 2 * (*values - truth);
      return (*values - truth) * (*values - truth);
    }
    const auto right = static_cast<size_t>(truth);
    const float loss = softmax(values, 1, outputs, gradient) - values[right];
    gradient[right] -= 1;
    return loss;
  }
};

// Sums a row's weighted losses, and writes the gradient of that, times `scale`.
ET_INLINE double row_loss(const LabelLoss* labels, size_t count, const float* outputs,
                          const float* truth, float row_weight, float scale, float* gradient) {
  double total = 0;
  for (size_t label = 0; label < count; ++label) {
    const float weight = row_weight * labels[label].weight;
    total += weight * labels[label](outputs, truth[label], gradient);
    for (size_t i = 0; i < labels[label].outputs; ++i) *gradient++ *= scale * weight;
    outputs += labels[label].outputs;
  }
  return total;
}

}  // namespace embertide
