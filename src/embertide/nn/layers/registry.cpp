#include <map>

#include "embertide/base/error.h"
#include "embertide/nn/layer.h"

namespace embertide {

LayerFactory make_activation, make_concat, make_cross, make_dropout, make_linear, make_pool,
    make_reshape, make_slice;

std::unique_ptr<Layer> make_layer(const Json& settings, std::span<const Shape> inputs) {
  static const std::map<std::string, LayerFactory*> factories = {
      {"concat", make_concat},   {"cross", make_cross},        {"dropout", make_dropout},
      {"linear", make_linear},   {"pool", make_pool},          {"relu", make_activation},
      {"reshape", make_reshape}, {"sigmoid", make_activation}, {"slice", make_slice},
  };
  const std::string type = settings["type"].text();
  const auto found = factories.find(type);
  if (found == factories.end()) invalid("there is no layer type ", in_quotes(type));
  if (inputs.empty()) invalid("it has no input");
  return found->second(settings, inputs);
}

}  // namespace embertide
