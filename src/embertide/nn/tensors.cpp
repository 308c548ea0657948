#include "embertide/nn/tensors.h"

#include "embertide/base/hash.h"

namespace embertide {
namespace {

// Never 0, since a matrix with no data stands for one that is not wanted.
size_t array_values(Range rows, size_t stride) {
  return round_up(std::max<size_t>(rows.size(), 1) * stride, 16);
}

}  // namespace

Tensors::Tensors(const Layout& layout)
    : layout_(layout),
      rows_(layout.ragged().size() + 1),
      offsets_(rows_.size()),
      arrays_(layout.arrays().size()) {
  for (const Node& node : layout.graph().nodes()) {
    Frame& frame = frames_.emplace_back(Frame{.training = layout.mode() == Mode::training});
    for (const Shape& input : node.input_shapes) frame.ragged.push_back(!input.ragged.empty());
    frame.ragged.push_back(!node.shape.ragged.empty());
    frame.inputs.resize(node.inputs.size());
    frame.input_gradients.resize(node.inputs.size());
    frame.parameters.resize(node.parameter_count);
    frame.parameter_gradients.resize(node.parameter_count);
    if (node.layer) frame.table = node.layer->table().data();
    name_hashes_.push_back(hash_text(node.name));
  }
}

void Tensors::bind(const Extents& extents, FunctionRef<float*(size_t, size_t)> memory) {
  rows_[0] = {0, extents.rows};
  for (size_t i = 1; const std::string& name : layout_.ragged()) {
    const std::span<const uint32_t> offsets = extents.ragged.at(name);
    const auto copy = extents.on_device.find(name);
    rows_[i] = {0, offsets.back()};
    offsets_[i++] = {copy != extents.on_device.end() ? copy->second : offsets.data(),
                     offsets.size()};
  }
  for (size_t i = 0; i < arrays_.size(); ++i) {
    const Layout::Array& array = layout_.arrays()[i];
    if (array.whole) arrays_[i] = memory(i, array_values(rows_of(array), array.stride));
  }
}

void Tensors::bind(const Tensors& batch, Range samples) {
  rows_[0] = samples;
  for (size_t i = 1; i < rows_.size(); ++i) {
    offsets_[i] = batch.offsets_[i].subspan(samples.begin, samples.size() + 1);
    rows_[i] = {offsets_[i].front(), offsets_[i].back()};
  }
  size_t values = 0;
  for (const Layout::Array& array : layout_.arrays())
    values += array.whole ? 0 : array_values(rows_of(array), array.stride);
  room_.clear();
  room_.reserve(values);
  for (size_t i = 0; i < arrays_.size(); ++i) {
    const Layout::Array& array = layout_.arrays()[i];
    arrays_[i] = array.whole ? batch.arrays_[i] + rows_of(array).begin * array.stride
                             : room_.extend(array_values(rows_of(array), array.stride));
  }
}

size_t Tensors::most_rows() const { return std::ranges::max(rows_, {}, &Range::size).size(); }

Range Tensors::rows_of(const Layout::Array& array) const {
  return array.dimension == Layout::none ? Range{0, 1} : rows_[array.dimension];
}

Matrix Tensors::at(const Layout::Place& place) const {
  if (place.array == Layout::none || arrays_[place.array] == nullptr) return {};
  const Layout::Array& array = layout_.arrays()[place.array];
  return {arrays_[place.array] + place.column, rows_of(array).size(), place.width, array.stride};
}

Frame& Tensors::frame(size_t index, const StepPlace& place, const float* weights,
                      float* gradients) {
  const Node& node = layout_.graph().nodes()[index];
  const Layout::Tensor& tensor = layout_.tensor(index);
  Frame& frame = frames_[index];
  frame.stream = substream(substream(place.seed, name_hashes_[index]), place.step);
  frame.first_row = place.first_row + rows(index).begin;
  frame.offsets = offsets_[layout_.tensor(node.inputs[0]).dimension];
  frame.output = at(tensor.value);
  frame.output_gradient = at(tensor.gradient);
  frame.saved = at(tensor.saved);
  for (size_t k = 0; k < node.inputs.size(); ++k) {
    frame.inputs[k] = value(node.inputs[k]);
    frame.input_gradients[k] = {gradient(node.inputs[k]), tensor.accumulates[k]};
  }
  for (size_t k = 0; k < node.parameter_count; ++k) {
    const Parameter& parameter = layout_.graph().parameters()[node.first_parameter + k];
    frame.parameters[k] = parameter.in(weights);
    if (gradients != nullptr) frame.parameter_gradients[k] = parameter.in(gradients);
  }
  return frame;
}

}  // namespace embertide
