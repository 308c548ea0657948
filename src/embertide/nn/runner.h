#pragma once

#include <memory>
#include <string>

#include "embertide/base/thread_pool.h"
#include "embertide/compute/device.h"
#include "embertide/nn/block.h"
#include "embertide/nn/graph.h"

namespace embertide {

struct LossJob;

// Takes one layer of one plan over a batch. It owns the blocks, the order of their sums, the
// layer's product and what the layer saves. The node must outlive it.
class Runner {
 public:
  virtual ~Runner() = default;
  virtual void forward(Frame& frame) = 0;
  virtual void backward(Frame& frame) = 0;
};

std::unique_ptr<Runner> make_cpu_runner(const Node& node, ThreadPool& threads);

// A device that has the layers and losses compiled for it. Every device of `cuda/` is one.
class NetworkDevice : public Device {
 public:
  static NetworkDevice& of(Device& device) { return dynamic_cast<NetworkDevice&>(device); }

  virtual std::unique_ptr<Runner> make_runner(const Node& node) = 0;
  virtual void add_loss(const std::string& name, const LossJob& job) = 0;
};

}  // namespace embertide
