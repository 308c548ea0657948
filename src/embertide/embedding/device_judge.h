#pragma once

#include <deque>

#include "embertide/compute/device_memory.h"
#include "embertide/embedding/placement.h"

namespace embertide {

// Checks and clips gradients that are on a device. The verdict stays there, where updates can obey
// it, and the host reads a copy when it likes.
class DeviceJudge {
 public:
  explicit DeviceJudge(Device& device);

  // Each row's, on the device. They count towards the next verdict.
  void add_losses(std::span<const double> losses);
  bool has_losses() const { return has_loss_; }
  void forget_losses() { has_loss_ = false; }
  void scale(const Gradients& gradients, float factor);

  // Queues a verdict, and clipping if there is a norm. After a refusal that has not been read, it
  // is a refusal too. At most one may be unread.
  void start(const Gradients& gradients, double clip_norm);
  // Of the last one, on the device.
  const DeviceVerdict* verdict() const {
    return reinterpret_cast<DeviceVerdict*>(verdict_.bytes());
  }
  // Waits for the oldest that is unread.
  DeviceVerdict read();
  void forget_unread() { unread_.clear(); }

 private:
  DeviceVerdict* own_verdict();
  static Runs<DeviceValues> send(const Gradients& gradients, Parcel& parcel);
  double* room(size_t terms);

  Device& device_;
  Parcel checked_;
  Parcel scaled_;
  DeviceMemory room_;
  DeviceMemory verdict_;
  DeviceMemory copies_;  // two, taken in turn
  size_t started_ = 0;
  std::deque<Mark> unread_;
  bool has_loss_ = false;
};

}  // namespace embertide
