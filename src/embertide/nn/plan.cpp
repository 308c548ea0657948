#include "embertide/nn/plan.h"

#include "embertide/base/hash.h"

namespace embertide {
namespace {

// Rows start on cache lines, and an odd number of them apart, so a column spreads over all of a
// cache's sets.
size_t padded_stride(size_t width) { return width < 16 ? width : (ceil_div(width, 16) | 1) * 16; }

std::unique_ptr<Runner> make_runner(const Node& node, ThreadPool& threads, Device* device) {
  return device != nullptr ? NetworkDevice::of(*device).make_runner(node)
                           : make_cpu_runner(node, threads);
}

}  // namespace

Plan::Plan(const Graph& graph, Mode mode, ThreadPool& threads, Device* device)
    : graph_(graph), mode_(mode), tensors_(graph.nodes().size()), frames_(graph.nodes().size()) {
  for (size_t i = 0; i < frames_.size(); ++i) {
    const Node& node = graph_.nodes()[i];
    for (const Shape& input : node.input_shapes) frames_[i].ragged.push_back(!input.ragged.empty());
    frames_[i].ragged.push_back(!node.shape.ragged.empty());
    frames_[i].training = mode == Mode::training;
    frames_[i].inputs.resize(node.inputs.size());
    frames_[i].input_gradients.resize(node.inputs.size());
    frames_[i].parameters.resize(node.parameter_count);
    frames_[i].parameter_gradients.resize(node.parameter_count);
    tensors_[i].owner = i;
    runners_.push_back(node.layer ? make_runner(node, threads, device) : nullptr);
    if (device == nullptr) continue;
    device_buffers_.emplace_back(*device);
    device_buffers_.emplace_back(*device);
  }
  place_tensors();
  schedule_gradients();
}

// A tensor that only feeds a concat or a reshape lives inside that layer's output. This is how
// pooled rows land straight in the first layer's input.
void Plan::place_tensors() {
  for (size_t i = tensors_.size(); i-- > 0;) {
    const Node& node = graph_.nodes()[i];
    for (size_t k = 0; k < node.inputs.size(); ++k) {
      const std::optional<size_t> column = node.layer->column_of_input(k);
      if (!column || graph_.nodes()[node.inputs[k]].consumers != 1) continue;
      tensors_[node.inputs[k]].owner = tensors_[i].owner;
      tensors_[node.inputs[k]].column = tensors_[i].column + *column;
    }
  }
}

// The first consumer to run backward replaces a gradient and the others add, so none is zeroed.
void Plan::schedule_gradients() {
  std::vector<bool> written(tensors_.size());
  for (size_t i = tensors_.size(); i-- > 0;) {
    const std::vector<size_t>& inputs = graph_.nodes()[i].inputs;
    for (size_t k = 0; k < inputs.size(); ++k) {
      if (!graph_.nodes()[i].layer->reads_input(k)) continue;
      frames_[i].input_gradients[k].accumulate = written[inputs[k]];
      written[inputs[k]] = true;
    }
  }
}

size_t Plan::bytes_a_row() const {
  size_t values = 0;
  for (size_t i = 0; i < tensors_.size(); ++i) {
    if (tensors_[i].owner == i) values += padded_stride(graph_.nodes()[i].shape.width());
  }
  return values * sizeof(float) * (mode_ == Mode::training ? 2 : 1);
}

void Plan::bind_tensor(size_t index, size_t rows) {
  const Node& node = graph_.nodes()[index];
  Tensor& tensor = tensors_[index];
  Tensor& owner = tensors_[tensor.owner];
  const size_t stride = padded_stride(graph_.nodes()[tensor.owner].shape.width());
  const auto view = [&](Buffer<float>& buffer, size_t which) {
    // An owner comes after the tensors within it, and so is bound before them.
    const size_t size = std::max<size_t>(rows, 1) * stride;
    if (device_buffers_.empty() && tensor.owner == index) {
      buffer.clear();
      buffer.resize(size);
    }
    float* data = device_buffers_.empty() ? buffer.data()
                                          : device_buffers_[2 * tensor.owner + which].floats(size);
    return Matrix{data + tensor.column, rows, node.shape.width(), stride};
  };
  tensor.value = view(owner.values, 0);
  if (mode_ == Mode::training && node.needs_gradient) tensor.gradient = view(owner.gradients, 1);
}

void Plan::bind(const Extents& extents) {
  const auto offsets_of = [&](const Shape& shape) {
    return shape.ragged.empty() ? std::span<const uint32_t>() : extents.ragged.at(shape.ragged);
  };
  for (size_t i = tensors_.size(); i-- > 0;) {
    const std::span<const uint32_t> offsets = offsets_of(graph_.nodes()[i].shape);
    bind_tensor(i, offsets.empty() ? extents.rows : offsets.back());
  }
  for (size_t i = 0; i < frames_.size(); ++i) {
    const std::vector<size_t>& inputs = graph_.nodes()[i].inputs;
    Frame& frame = frames_[i];
    frame.output = value(i);
    frame.output_gradient = gradient(i);
    if (inputs.empty()) continue;
    const Shape& first = graph_.nodes()[inputs[0]].shape;
    frame.offsets = offsets_of(first);
    if (!device_buffers_.empty() && !first.ragged.empty()) {
      frame.offsets = {extents.on_device.at(first.ragged), frame.offsets.size()};
    }
    for (size_t k = 0; k < inputs.size(); ++k) {
      frame.inputs[k] = value(inputs[k]);
      frame.input_gradients[k].matrix = gradient(inputs[k]);
    }
  }
}

void Plan::forward(std::span<const float> weights, const StepPlace& place) {
  for (size_t i = 0; i < frames_.size(); ++i) {
    const Node& node = graph_.nodes()[i];
    if (!node.layer) continue;
    Frame& frame = frames_[i];
    frame.stream = substream(substream(place.seed, hash_text(node.name)), place.step);
    frame.first_row = place.first_row;
    for (size_t k = 0; k < node.parameter_count; ++k) {
      frame.parameters[k] = graph_.parameters()[node.first_parameter + k].in(weights.data());
    }
    runners_[i]->forward(frame);
  }
}

void Plan::backward(std::span<float> weight_gradients) {
  for (size_t i = frames_.size(); i-- > 0;) {
    const Node& node = graph_.nodes()[i];
    if (!node.layer || !node.needs_gradient) continue;
    for (size_t k = 0; k < node.parameter_count; ++k) {
      frames_[i].parameter_gradients[k] =
          graph_.parameters()[node.first_parameter + k].in(weight_gradients.data());
    }
    runners_[i]->backward(frames_[i]);
  }
}

}  // namespace embertide
