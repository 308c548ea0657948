#include "embertide/nn/runner.h"

#include "embertide/compute/product.h"
#include "embertide/nn/cpu_block.h"

namespace embertide {
namespace {

class CpuRunner final : public Runner {
 public:
  CpuRunner(const Node& node, ThreadPool& threads)
      : layer_(*node.layer), threads_(threads), cutter_(threads) {
    for (const Shape& input : node.input_shapes) by_sample_ |= input.ragged != node.shape.ragged;
    // One unit's products are bound by memory, so they share the layer's own passes.
    one_unit_ = layer_.follows_product() && node.shape.width() == 1;
    tiled_ = layer_.follows_product() && !one_unit_;
  }

  void forward(Frame& frame) override {
    if (in_place(frame)) return;
    cutter_.bind(frame, by_sample_);
    const size_t rows = layer_.needs_whole_batch() ? 1 : frame.inputs[0].rows;
    const size_t width = layer_.saved_width();
    saved_.resize(std::max<size_t>(rows, 1) * width);
    frame.saved = packed_matrix(saved_.data(), rows, width);
    frame.table = layer_.table().data();

    if (layer_.needs_whole_batch()) return layer_.forward(CpuBlock(frame, &cutter_));
    if (tiled_) return frame.output.rows == 1 ? forward_one_row(frame) : forward_tiles(frame);
    each_block(frame, [&](const CpuBlock& block) {
      if (one_unit_)
        kernels().dense.dot_rows(block.input(0), block.parameter(0).data, block.output());
      layer_.forward(block);
    });
  }

  void backward(Frame& frame) override {
    if (in_place(frame)) return;
    if (layer_.needs_whole_batch()) return layer_.backward(CpuBlock(frame, &cutter_));
    sum_blocks(frame, [&](const CpuBlock& block) {
      layer_.backward(block);
      if (one_unit_) backward_one_unit(block);
    });
    if (tiled_) backward_tiles(frame);
  }

 private:
  using Pass = FunctionRef<void(const CpuBlock&)>;

  // Whether the plan has put every input where the layer would copy it.
  bool in_place(const Frame& frame) const {
    for (size_t i = 0; i < frame.inputs.size(); ++i) {
      const std::optional<size_t> column = layer_.column_of_input(i);
      if (!column || frame.inputs[i].data != frame.output.data + *column) return false;
    }
    return true;
  }

  void run(CpuBlock block, const Frame& frame, Range rows, Pass pass) const {
    const size_t most = layer_.most_rows();
    for (size_t begin = rows.begin, end = 0; begin < rows.end; begin = end) {
      end = begin + std::min(most, rows.end - begin);
      block.narrow({begin, end}, by_sample_ ? Range{frame.offsets[begin], frame.offsets[end]}
                                            : Range{begin, end});
      pass(block);
    }
  }

  void each_block(const Frame& frame, Pass pass) const {
    cutter_.each_block([&](Range rows) { run(CpuBlock(frame), frame, rows, pass); });
  }

  // Gives each block room for its share of the parameters' gradients, and adds the shares up.
  void sum_blocks(const Frame& frame, Pass pass) {
    const std::vector<Matrix>& gradients = frame.parameter_gradients;
    const size_t first = tiled_ ? 1 : 0;
    places_.assign(first + 1, 0);
    for (size_t k = first; k < gradients.size(); ++k)
      places_.push_back(places_.back() + gradients[k].rows * gradients[k].cols);
    if (places_.back() == 0) return each_block(frame, pass);

    const float* totals = cutter_.sum_blocks(places_.back(), [&](Range rows, float* sums) {
      CpuBlock block(frame);
      block.sum_into(sums, places_.data());
      run(block, frame, rows, pass);
    });
    for (size_t k = first; k < gradients.size(); ++k)
      std::copy(totals + places_[k], totals + places_[k + 1], gradients[k].data);
  }

  void forward_tiles(const Frame& frame) const {
    const TiledProduct product({frame.inputs[0]}, {frame.parameters[0], true}, frame.output, false,
                               threads_.threads());
    threads_.run(product.tiles(), [&](size_t index) {
      const Tile tile = product.compute(index);
      CpuBlock block(frame);
      block.narrow({tile.row_begin, tile.row_end}, {tile.row_begin, tile.row_end});
      block.narrow_output({tile.col_begin, tile.col_end});
      layer_.forward(block);
    });
  }

  // Its time goes to fetching the weights. Each pass starts with those that the last one ended
  // with, which are the likeliest to be in the cache still.
  void forward_one_row(const Frame& frame) {
    const ConstMatrix weights = frame.parameters[0];
    const size_t strip = round_up(ceil_div(16384, weights.cols), 16);
    const size_t strips = ceil_div(weights.rows, strip);
    backwards_ = !backwards_;
    for (size_t i = 0; i < strips; ++i) {
      const size_t begin = (backwards_ ? strips - 1 - i : i) * strip;
      const size_t end = std::min(begin + strip, weights.rows);
      multiply({frame.inputs[0]}, {weights.row_range(begin, end), true},
               frame.output.col_range(begin, end), false);
    }
    layer_.forward(CpuBlock(frame));
  }

  static void backward_one_unit(const CpuBlock& block) {
    const ConstMatrix x = block.input(0);
    const ConstMatrix g = block.output_gradient();
    const float* weight = block.parameter(0).data;
    block.sum_columns(block.parameter_gradient(0), x.cols,
                      [=](size_t r, size_t c) { return *g.row(r) * x.row(r)[c]; });
    block.fill(block.input_gradient(0), [=](size_t r, size_t c) { return *g.row(r) * weight[c]; });
  }

  // Both products go through one loop, so threads wait for each other once.
  void backward_tiles(const Frame& frame) const {
    const size_t threads = threads_.threads();
    const Target& input = frame.input_gradients[0];
    const TiledProduct weights({frame.output_gradient, true}, {frame.inputs[0]},
                               frame.parameter_gradients[0], false, ceil_div(threads, 2));
    const TiledProduct inputs({frame.output_gradient}, {frame.parameters[0]}, input.matrix,
                              input.accumulate, threads);
    threads_.run(weights.tiles() + inputs.tiles(), [&](size_t index) {
      index < weights.tiles() ? weights.compute(index) : inputs.compute(index - weights.tiles());
    });
  }

  const CpuLayer& layer_;
  ThreadPool& threads_;
  RowCutter cutter_;
  bool by_sample_ = false;  // it has ragged tensors and others, so blocks hold whole samples
  bool one_unit_;
  bool tiled_;
  bool backwards_ = false;
  Buffer<float> saved_;
  std::vector<size_t> places_;  // of the parameters in a block's sums, and the end
};

}  // namespace

std::unique_ptr<Runner> make_cpu_runner(const Node& node, ThreadPool& threads) {
  return std::make_unique<CpuRunner>(node, threads);
}

}  // namespace embertide
