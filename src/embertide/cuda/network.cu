// Compiles every file of nn/layers and nn/losses for the device, and runs them there.

#include "embertide/cuda/device_block.h"
#include "embertide/nn/define.h"
#include "layers_and_losses.inc"

namespace embertide {
namespace {

class DeviceRunner final : public Runner {
 public:
  DeviceRunner(Backend& backend, const Node& node)
      : layer_(Registry<Block>::get().layers.at(node.settings["type"].text())(node.settings,
                                                                              node.input_shapes)),
        room_(backend),
        table_(backend) {}

  void forward(Frame& frame) override {
    if (sent_table_ == nullptr && !layer_->table().empty()) {
      sent_table_ = table_.put(layer_->table());
      table_.send();
    }
    frame.table = sent_table_;
    if (layer_->follows_product())
      multiply({frame.inputs[0]}, {frame.parameters[0], true}, {frame.output});
    layer_->forward(Block(frame, room_));
  }

  void backward(Frame& frame) override {
    frame.table = sent_table_;
    const Block block(frame, room_);
    layer_->backward(block);
    if (!layer_->follows_product()) return;
    const ConstMatrix g = frame.output_gradient;
    if (g.rows == 0)
      return block.fill(frame.parameter_gradients[0], ET_KERNEL(size_t, size_t) { return 0.0F; });
    multiply({g, true}, {frame.inputs[0]}, {frame.parameter_gradients[0]});
    multiply({g}, {frame.parameters[0]}, frame.input_gradients[0]);
  }

 private:
  void multiply(const Factor& a, const Factor& b, const Target& target) {
    if (!target.wanted() || target.matrix.rows == 0) return;
    room_.backend.multiply(a, b, target.matrix, target.accumulate);
  }

  std::unique_ptr<BlockLayer> layer_;
  DeviceRoom room_;
  Parcel table_;
  const uint32_t* sent_table_ = nullptr;
};

}  // namespace

std::unique_ptr<Runner> Backend::make_runner(const Node& node) {
  return std::make_unique<DeviceRunner>(*this, node);
}

void Backend::add_loss(const std::string& name, const LossJob& job) {
  Registry<Block>::get().losses.at(name).add(this, job);
}

}  // namespace embertide
