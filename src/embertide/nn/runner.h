#pragma once

#include <memory>
#include <string>

#include "embertide/compute/device.h"
#include "embertide/nn/block.h"
#include "embertide/nn/graph.h"

namespace embertide {

struct LossJob;

// Takes one layer of one plan over a batch on a device. The node must outlive it.
class Runner {
 public:
  virtual ~Runner() = default;
  virtual void forward(Frame& frame) = 0;
  virtual void backward(Frame& frame) = 0;
};

// A device that has the layers and losses compiled for it. Every device of `cuda/` is one.
class NetworkDevice : public Device {
 public:
  static NetworkDevice& of(Device& device) { return dynamic_cast<NetworkDevice&>(device); }

  virtual std::unique_ptr<Runner> make_runner(const Node& node) = 0;
  virtual void add_loss(const std::string& name, const LossJob& job) = 0;
};

}  // namespace embertide
