// Marks each ragged row's place in its sample with a 1 among `length` zeros. Later places share the
// last mark. The input is not read.

#include "embertide/nn/define.h"

namespace embertide {
namespace {

struct Position final : BlockLayer {
  Position(const Json& settings, Shapes inputs)
      : BlockLayer({only_input(inputs).ragged, {settings["length"].integer(1, Shape::max_width)}}) {
    if (inputs[0].ragged.empty()) invalid("it takes a ragged input, not ", inputs[0].text());
  }

  bool reads_input(size_t /*input*/) const override { return false; }

  void forward(const Block& block) const override {
    const Samples samples = block.samples();
    const Matrix out = block.output();
    block.fill(out, ET_KERNEL(size_t, size_t) { return 0.0F; });
    block.each(
        out.rows, 1, ET_KERNEL(size_t r, size_t) {
          const size_t place = r - samples.begin(samples.of_row(r));
          out.row(r)[place < out.cols ? place : out.cols - 1] = 1;
        });
  }

  void backward(const Block& /*block*/) const override {}
};

const LayerTypes position_types = {{"position", make<Position>}};

}  // namespace
}  // namespace embertide
