#include "embertide/nn/loss.h"

#include "embertide/data/schema.h"
#include "embertide/nn/runner.h"

namespace embertide {

LabelLoss::LabelLoss(const LabelFeature& label)
    : loss_(&find_loss(label.loss)), width_(loss_->width(label.classes.size())) {}

size_t output_width(std::span<const LabelFeature> labels) {
  size_t width = 0;
  for (const LabelFeature& label : labels) width += LabelLoss(label).width();
  return width;
}

void find_losses(std::span<const LabelFeature> labels, const LossJob& job, Device* device) {
  for (size_t i = 0, begin = 0; i < labels.size() && job.outputs.rows > 0; ++i) {
    const size_t end = begin + LabelLoss(labels[i]).width();
    LossJob own = job;
    own.truth = job.truth.col_range(i, i + 1);
    own.outputs = job.outputs.col_range(begin, end);
    own.gradient = job.gradient.col_range(begin, end);
    own.weight = labels[i].loss_weight;
    own.accumulate = i > 0;
    device != nullptr ? NetworkDevice::of(*device).add_loss(labels[i].loss, own)
                      : find_loss(labels[i].loss).add(nullptr, own);
    begin = end;
  }
}

}  // namespace embertide
