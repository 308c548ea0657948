#include <map>

#include "embertide/base/error.h"
#include "embertide/nn/layer.h"

namespace embertide {

LayerFactory make_activation, make_attention, make_batch_norm, make_bias, make_binary, make_concat,
    make_cross, make_dot_interaction, make_dropout, make_fm, make_layer_norm, make_linear,
    make_matmul, make_multiply_add, make_number_vectors, make_pool, make_prelu, make_reduce,
    make_repeat, make_reshape, make_slice, make_softmax, make_unary;

std::unique_ptr<Layer> make_layer(const Json& settings, std::span<const Shape> inputs) {
  static const std::map<std::string, LayerFactory*> factories = {
      {"abs", make_unary},
      {"add", make_binary},
      {"affine", make_unary},
      {"attention", make_attention},
      {"batch_norm", make_batch_norm},
      {"bias", make_bias},
      {"concat", make_concat},
      {"cross", make_cross},
      {"dice", make_prelu},
      {"divide", make_binary},
      {"dot_interaction", make_dot_interaction},
      {"dropout", make_dropout},
      {"elu", make_unary},
      {"exp", make_unary},
      {"fm", make_fm},
      {"layer_norm", make_layer_norm},
      {"linear", make_linear},
      {"log", make_unary},
      {"matmul", make_matmul},
      {"multiply", make_binary},
      {"multiply_add", make_multiply_add},
      {"number_vectors", make_number_vectors},
      {"pool", make_pool},
      {"prelu", make_prelu},
      {"reduce", make_reduce},
      {"relu", make_activation},
      {"repeat", make_repeat},
      {"reshape", make_reshape},
      {"sigmoid", make_activation},
      {"slice", make_slice},
      {"softmax", make_softmax},
      {"sqrt", make_unary},
      {"subtract", make_binary},
      {"tanh", make_unary},
  };
  const std::string type = settings["type"].text();
  const auto found = factories.find(type);
  if (found == factories.end()) invalid("there is no layer type ", in_quotes(type));
  if (inputs.empty()) invalid("it has no input");
  return found->second(settings, inputs);
}

}  // namespace embertide
