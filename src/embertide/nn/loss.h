#pragma once

#include <span>

#include "embertide/compute/matrix.h"
#include "embertide/data/schema.h"

namespace embertide {

// A network's output has each label's values side by side: a logit, a number, or a logit for each
// class.
size_t output_width(std::span<const LabelFeature> labels);

std::vector<LabelLoss> label_losses(std::span<const LabelFeature> labels);

// Returns the loss summed over the labels and the rows, each times its weight. Writes the gradient
// of that, times `scale`.
double batch_loss(std::span<const LabelFeature> labels, ConstMatrix outputs, const Batch& batch,
                  float scale, Matrix gradient);

// Turns one label's outputs into probabilities, or leaves a number as it is.
void to_scores(const LabelFeature& label, float* outputs);

}  // namespace embertide
