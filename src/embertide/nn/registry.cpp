// Compiles every file of layers/ and losses/ for the CPU. They register themselves, and are in this
// unit so that the linker keeps them.

#include "embertide/nn/define.h"
#include "layers_and_losses.inc"

namespace embertide {

std::unique_ptr<CpuLayer> make_layer(const Json& settings, Shapes inputs) {
  const auto& layers = Registry<CpuBlock>::get().layers;
  const std::string type = settings["type"].text();
  const auto found = layers.find(type);
  if (found == layers.end()) invalid("there is no layer type ", in_quotes(type));
  if (inputs.empty()) invalid("it has no input");
  return found->second(settings, inputs);
}

const Loss& find_loss(const std::string& name) {
  const auto& losses = Registry<CpuBlock>::get().losses;
  const auto found = losses.find(name);
  if (found == losses.end()) invalid("there is no loss ", in_quotes(name));
  return found->second;
}

}  // namespace embertide
