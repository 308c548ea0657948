#pragma once

#include <span>
#include <string>
#include <vector>

#include "embertide/compute/matrix.h"

namespace embertide {

class Device;
struct LabelFeature;

// A batch's losses, and the gradient of their sum times `scale`.
struct LossJob {
  ConstMatrix truth;               // a column for each label
  const float* weights = nullptr;  // of the rows; null: all 1
  ConstMatrix outputs;
  float scale = 1;
  Matrix gradient;
  double* losses = nullptr;  // for each row
  // For the job of one label.
  float weight = 1;
  bool accumulate = false;
};

// One file of losses/.
struct Loss {
  // How many outputs a label with this many classes takes.
  size_t (*width)(size_t classes);
  // Unweighted. `gradient` gets a value for each output.
  float (*of_row)(const float* outputs, size_t width, float truth, float* gradient);
  // In place, to what a prediction gives.
  void (*to_scores)(Matrix outputs);
  void (*add)(Device* device, const LossJob& job);
};

const Loss& find_loss(const std::string& name);

// A label's loss, and its share of a network's output, which has the labels' side by side.
class LabelLoss {
 public:
  explicit LabelLoss(const LabelFeature& label);

  size_t width() const { return width_; }
  float of_row(const float* outputs, float truth, float* gradient) const {
    return loss_->of_row(outputs, width_, truth, gradient);
  }
  void to_scores(Matrix outputs) const { loss_->to_scores(outputs); }

 private:
  const Loss* loss_;
  size_t width_;
};

size_t output_width(std::span<const LabelFeature> labels);

// Gives each row the sum of its labels' weighted losses. With a `device` the job's memory is the
// device's, and the work is only queued. The outputs may be those of several members, in turn.
void find_losses(std::span<const LabelFeature> labels, const LossJob& job, Device* device);

}  // namespace embertide
