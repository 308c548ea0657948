#include "embertide/base/error.h"
#include "embertide/cuda/layer_base.h"

namespace embertide {

void LayerBase::add_up(ConstMatrix partial, Matrix out, bool of_row) {
  const auto value = ET_KERNEL(size_t r, size_t c) { return partial.row(r)[c]; };
  fill(backend, out,
       PartialSum<decltype(value)>{value, of_row ? partial.cols : partial.rows, 1, of_row});
}

void LayerBase::copy(ConstMatrix in, Matrix out, bool accumulate) {
  if (in.data == out.data) return;
  fill(backend, out, ET_KERNEL(size_t r, size_t c) { return in.row(r)[c]; }, accumulate);
}

std::unique_ptr<DeviceLayer> Backend::make_layer(const Node& node) {
  const std::string type = node.settings["type"].text();
  for (const DeviceLayers& layers : {pointwise_layers(), product_layers(), reducing_layers()}) {
    if (const auto found = layers.find(type); found != layers.end())
      return found->second(*this, node);
  }
  invalid("a layer of type ", in_quotes(type), " cannot run on a device");
}

}  // namespace embertide
