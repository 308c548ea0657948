#pragma once

#include <map>

#include "embertide/embedding/pending_gradients.h"
#include "embertide/train/model.h"

namespace embertide {

// A step's gradients, of the tables and of the network. The caller holds the store's lock.
class Gradients {
 public:
  explicit Gradients(Model& model);

  // For the backward pass to write to. Laid out like the model's weights.
  std::span<float> network() { return network_; }
  // Takes a batch's summed rows, which must stay valid until the step ends.
  void set_rows(std::span<KeyPart> parts) { parts_.assign(parts.begin(), parts.end()); }

  // For a step of several batches: puts the batch's gradients aside, and later makes their sums the
  // step's gradients. The layers' statistics are averaged.
  void set_aside();
  void bring_back();
  void clear();

  // Whether every value is finite and within `max_gradient`.
  bool acceptable();
  // The L2 norm over all rows and weights.
  double norm();
  void scale(float factor);
  void apply(const StepScale& scale);

 private:
  std::vector<std::span<float>> runs();

  Model& model_;
  Buffer<float> network_;
  std::vector<KeyPart> parts_;
  size_t batches_aside_ = 0;
  Buffer<float> network_aside_;
  std::map<uint16_t, PendingGradients> rows_aside_;  // by table number
};

}  // namespace embertide
