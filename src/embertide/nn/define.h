#pragma once

// What a file in layers/ or losses/ includes. Those files are compiled twice: by registry.cpp for
// the CPU, and by cuda/network.cu, which brings its own Block and ET_KERNEL, for a device.

#include <cmath>
#include <map>

#include "embertide/base/error.h"
#include "embertide/nn/layer.h"
#include "embertide/nn/loss.h"

#if !defined(ET_KERNEL)
#include "embertide/nn/cpu_block.h"
// Starts a functor for one of a Block's loops. nvcc allows one only in a public function that is
// not a generic lambda, and it must not capture `this`.
#define ET_KERNEL [=]
namespace embertide {
using Block = CpuBlock;
}
#endif

namespace embertide {

// All layer types and losses of one side, by name.
template <typename AnyBlock>
struct Registry {
  using Factory = std::unique_ptr<LayerOn<AnyBlock>>(const Json& settings, Shapes inputs);

  static Registry& get() {
    static Registry registry;
    return registry;
  }

  std::map<std::string, Factory*> layers;
  std::map<std::string, Loss> losses;
};

using BlockLayer = LayerOn<Block>;

template <typename Kind>
std::unique_ptr<BlockLayer> make(const Json& settings, Shapes inputs) {
  return std::make_unique<Kind>(settings, inputs);
}

// A constant of this type registers a file's layer types.
template <typename AnyBlock>
struct LayerTypesOn {
  using Entry = std::pair<const char*, typename Registry<AnyBlock>::Factory*>;

  LayerTypesOn(std::initializer_list<Entry> types) noexcept {
    Registry<AnyBlock>::get().layers.insert(types.begin(), types.end());
  }
};
using LayerTypes = LayerTypesOn<Block>;

// A constant of this type registers a loss. `Maths` has the first three functions of a Loss, each
// for one row.
template <typename Maths, typename AnyBlock = Block>
struct LossType {
  explicit LossType(const char* name) noexcept {
    Registry<AnyBlock>::get().losses[name] = {
        Maths::width, [](auto... arguments) { return Maths::of_row(arguments...); }, to_scores,
        add};
  }

  static void to_scores(Matrix outputs) {
    if (outputs.stride == 1) {
      ET_SIMD
      for (size_t r = 0; r < outputs.rows; ++r) Maths::to_scores(outputs.data + r, 1);
    } else {
      for (size_t r = 0; r < outputs.rows; ++r) Maths::to_scores(outputs.row(r), outputs.cols);
    }
  }

  static void add(Device* device, const LossJob& given) {
    const LossJob job = given;
    AnyBlock::each_row(
        device, job.outputs.rows, ET_KERNEL(size_t r) {
          const float weight = (job.weights != nullptr ? job.weights[r] : 1) * job.weight;
          float* gradient = job.gradient.row(r);
          const float loss =
              Maths::of_row(job.outputs.row(r), job.outputs.cols, *job.truth.row(r), gradient);
          for (size_t i = 0; i < job.outputs.cols; ++i) gradient[i] *= job.scale * weight;
          job.losses[r] = (job.accumulate ? job.losses[r] : 0) + weight * loss;
        });
  }
};

}  // namespace embertide
