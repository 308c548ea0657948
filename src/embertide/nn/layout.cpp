#include "embertide/nn/layout.h"

#include <algorithm>

namespace embertide {

Layout::Layout(const Graph& graph, Mode mode, Whole whole)
    : graph_(graph), mode_(mode), tensors_(graph.nodes().size()) {
  place_tensors();
  schedule_gradients();
  cut_segments();
  keep_whole(whole);
  find_leads();
}

size_t Layout::dimension_of(const Shape& shape) {
  if (shape.ragged.empty()) return 0;
  if (std::ranges::count(ragged_, shape.ragged) == 0) ragged_.push_back(shape.ragged);
  return static_cast<size_t>(std::ranges::find(ragged_, shape.ragged) - ragged_.begin()) + 1;
}

Layout::Place Layout::add_array(size_t dimension, size_t width, size_t stride) {
  arrays_.push_back({dimension, stride});
  return {arrays_.size() - 1, 0, width};
}

// A tensor that only feeds a concat or a reshape lives inside that layer's output. This is how
// pooled rows land straight in the first layer's input.
void Layout::place_tensors() {
  for (size_t i = tensors_.size(); i-- > 0;) {
    const Node& node = graph_.nodes()[i];
    Tensor& tensor = tensors_[i];
    tensor.dimension = dimension_of(node.shape);
    if (const size_t width = node.shape.width(); tensor.value.array == none) {
      tensor.value = add_array(tensor.dimension, width, padded_stride(width));
      if (mode_ == Mode::training && node.needs_gradient)
        tensor.gradient = add_array(tensor.dimension, width, padded_stride(width));
    }
    if (const size_t width = node.layer ? node.layer->saved_width() : 0; width > 0) {
      const bool once = node.layer->needs_whole_batch();
      tensor.saved = add_array(once ? none : dimension_of(node.input_shapes[0]), width, width);
    }
    tensor.idle = true;
    for (size_t k = 0; k < node.inputs.size(); ++k) {
      const Node& input = graph_.nodes()[node.inputs[k]];
      const std::optional<size_t> column = node.layer->column_of_input(k);
      if (!column || input.consumers != 1) {
        tensor.idle = false;
        continue;
      }
      const auto within = [&](const Place& outer) {
        return Place{outer.array, outer.column + *column, input.shape.width()};
      };
      tensors_[node.inputs[k]].value = within(tensor.value);
      if (input.needs_gradient) tensors_[node.inputs[k]].gradient = within(tensor.gradient);
    }
  }
}

// The first consumer to run backward replaces a gradient and the others add, so none is zeroed.
void Layout::schedule_gradients() {
  std::vector<bool> written(tensors_.size());
  for (size_t i = tensors_.size(); i-- > 0;) {
    const Node& node = graph_.nodes()[i];
    for (size_t k = 0; k < node.inputs.size(); ++k) {
      tensors_[i].accumulates.push_back(written[node.inputs[k]]);
      if (node.layer->reads_input(k) && node.needs_gradient) written[node.inputs[k]] = true;
    }
  }
}

void Layout::cut_segments() {
  size_t begin = 0;
  for (size_t i = 0; mode_ == Mode::training && i < tensors_.size(); ++i) {
    const Node& node = graph_.nodes()[i];
    if (!node.layer || !node.layer->needs_whole_batch()) continue;
    segments_.push_back({begin, i});
    begin = i + 1;
  }
  segments_.push_back({begin, tensors_.size()});
}

// Only in the last segment does the backward pass follow while a block's values are still there.
// A gradient lasts from its consumers to its producer.
void Layout::keep_whole(Whole whole) {
  const auto keep = [&](const Place& place) {
    if (place.array != none) arrays_[place.array].whole = true;
  };
  const bool all = whole == Whole::all;
  size_t segment = 0;
  for (size_t i = 0; i < tensors_.size(); ++i) {
    const Node& node = graph_.nodes()[i];
    const bool is_cut = i == segments_[segment].end;
    if (all || segment + 1 < segments_.size()) {
      keep(tensors_[i].value);
      keep(tensors_[i].saved);
    }
    if (!node.layer && whole == Whole::inputs) keep(tensors_[i].value);
    if (all || is_cut || !node.layer) keep(tensors_[i].gradient);
    for (const size_t input : node.inputs) {
      if (is_cut || input < segments_[segment].begin) keep(tensors_[input].gradient);
    }
    if (is_cut) ++segment;
  }
  for (const GraphOutput& output : graph_.outputs()) keep(tensors_[output.node].value);
}

void Layout::find_leads() {
  for (const GraphOutput& output : graph_.outputs()) {
    std::vector<bool>& leads = leads_.emplace_back(tensors_.size());
    leads[output.node] = true;
    for (size_t i = output.node + 1; i-- > 0;) {
      for (const size_t input : graph_.nodes()[i].inputs) leads[input] = leads[input] || leads[i];
    }
  }
}

size_t Layout::row_values(bool whole) const {
  size_t values = 0;
  for (const Array& array : arrays_) {
    if (array.whole == whole && array.dimension != none) values += array.stride;
  }
  return values;
}

}  // namespace embertide
