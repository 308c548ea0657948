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
  const size_t width = output_width(labels);
  if (job.outputs.rows == 0 || width == 0) return;
  const size_t members = job.outputs.cols / width;
  for (size_t turn = 0, begin = 0; turn < members * labels.size(); ++turn) {
    const size_t i = turn % labels.size();
    const size_t end = begin + LabelLoss(labels[i]).width();
    LossJob own = job;
    own.truth = job.truth.col_range(i, i + 1);
    own.outputs = job.outputs.col_range(begin, end);
    own.gradient = job.gradient.col_range(begin, end);
    // The loss is the members' mean, but each has the gradient that it would have alone.
    own.weight = labels[i].loss_weight / static_cast<float>(members);
    own.scale = job.scale * static_cast<float>(members);
    own.accumulate = turn > 0;
    device != nullptr ? NetworkDevice::of(*device).add_loss(labels[i].loss, own)
                      : find_loss(labels[i].loss).add(nullptr, own);
    begin = end;
  }
}

}  // namespace embertide
