#include "embertide/nn/cpu_plan.h"

namespace embertide {
namespace {

// Gives `pass` the frame in as many rows at a time as the layer asks for. Where ragged tensors meet
// others, or add to a parameter's gradient, those are samples.
void in_pieces(const CpuLayer& layer, const Frame& frame, FunctionRef<void(const CpuBlock&)> pass) {
  const bool by_sample = std::ranges::count(frame.ragged, !frame.ragged[0]) > 0 ||
                         (frame.ragged[0] && !frame.parameters.empty());
  const size_t rows = by_sample ? frame.offsets.size() - 1 : frame.output.rows;
  const auto ragged_row = [&](size_t row) {
    return by_sample ? frame.offsets[row] - frame.offsets[0] : row;
  };
  CpuBlock block(frame);
  // A layer that sets no limit may look along its samples' rows.
  if (rows > 0 && layer.most_rows() == SIZE_MAX) return pass(block);
  for (size_t begin = 0, end = 0; begin < rows; begin = end) {
    end = begin + std::min(layer.most_rows(), rows - begin);
    block.narrow({begin, end}, {ragged_row(begin), ragged_row(end)});
    pass(block);
  }
}

void backward_one_unit(const CpuBlock& block) {
  const ConstMatrix x = block.input(0);
  const ConstMatrix g = block.output_gradient();
  const float* weight = block.parameter(0).data;
  block.sum_columns(block.parameter_gradient(0), x.cols,
                    [=](size_t r, size_t c) { return *g.row(r) * x.row(r)[c]; });
  block.fill(block.input_gradient(0), [=](size_t r, size_t c) { return *g.row(r) * weight[c]; });
}

}  // namespace

CpuPlan::CpuPlan(const Graph& graph, Mode mode, Whole whole, ThreadPool& threads)
    : Plan(graph, mode, whole),
      threads_(threads),
      arrays_(layout_.arrays().size()),
      sums_(layout_),
      cutter_(threads) {}

size_t CpuPlan::bytes(size_t rows) const {
  Lanes lanes;
  lanes.cut(sums_.sizes(rows, rows));
  const size_t in_blocks = std::min(threads_.threads(), lanes.size()) * lanes.samples_of(0).size();
  return sizeof(float) *
         (rows * (layout_.row_values(true) + sums_.kept_row_values()) +
          in_blocks * layout_.row_values(false) + lanes.size() * sums_.lane_values());
}

void CpuPlan::bind(const Extents& extents) {
  batch_.bind(extents, [&](size_t array, size_t values) {
    arrays_[array].clear();
    return arrays_[array].extend(values);
  });
  lanes_.cut(sums_.sizes(extents.rows, batch_.most_rows()));
  sums_.bind(lanes_);
}

// A thread that ends a lane usually takes back the block that it has just left, which is in its
// cache.
void CpuPlan::each_block(FunctionRef<void(Tensors&, const Turn&)> task) {
  threads_.run(lanes_.size(), [&](size_t lane) {
    std::unique_ptr<Tensors> block;
    if (const std::scoped_lock lock(mutex_); !idle_blocks_.empty()) {
      block = std::move(idle_blocks_.back());
      idle_blocks_.pop_back();
    }
    if (!block) block = std::make_unique<Tensors>(layout_);
    const Range blocks = lanes_.blocks_of(lane);
    for (size_t index = blocks.begin; index < blocks.end; ++index) {
      block->bind(batch_, lanes_.samples_of(index));
      task(*block, {lane, index, index == blocks.begin});
    }
    const std::scoped_lock lock(mutex_);
    idle_blocks_.push_back(std::move(block));
  });
}

void CpuPlan::forward_block(const Pass& pass, Layout::Segment segment, Tensors& block) const {
  for (size_t i = segment.begin; i < segment.end; ++i) {
    if (layout_.tensor(i).idle || !layout_.leads_to(i, pass.output)) continue;
    const Node& node = layout_.graph().nodes()[i];
    const Frame& frame = block.frame(i, pass.place, pass.weights.values());
    if (has_packed_product(node)) {
      pass.weights.forward(i).multiply(frame.inputs[0], frame.output, false);
    } else if (node.layer->follows_product()) {
      kernels().dense.dot_rows(frame.inputs[0], frame.parameters[0].data, frame.output);
    }
    in_pieces(*node.layer, frame, [&](const CpuBlock& piece) { node.layer->forward(piece); });
  }
}

void CpuPlan::backward_block(const Pass& pass, Layout::Segment segment, Tensors& block,
                             const Turn& turn) {
  for (size_t i = segment.end; i-- > segment.begin;) {
    const Node& node = layout_.graph().nodes()[i];
    if (layout_.tensor(i).idle || !node.needs_gradient) continue;
    Frame& frame = block.frame(i, pass.place, pass.weights.values());
    sums_.lend(i, turn, frame);
    in_pieces(*node.layer, frame, [&](const CpuBlock& piece) { node.layer->backward(piece); });
    if (has_packed_product(node)) {
      sums_.add_product(i, turn, frame, pass.weights.products());
      if (const Target& input = frame.input_gradients[0]; input.wanted())
        pass.weights.backward(i).multiply(frame.output_gradient, input.matrix, input.accumulate);
    } else if (node.layer->follows_product()) {
      backward_one_unit(CpuBlock(frame));
    }
  }
}

CpuBlock CpuPlan::whole_batch(const Pass& pass, size_t node, float* gradients) {
  const Frame& frame = batch_.frame(node, pass.place, pass.weights.values(), gradients);
  cutter_.bind(frame);
  return CpuBlock(frame, &cutter_);
}

void CpuPlan::forward(const PlanWeights& weights, size_t output, BlockTask fill) {
  each_block([&](Tensors& block, const Turn&) {
    fill(block);
    forward_block({weights, {}, output}, layout_.segments()[0], block);
  });
}

void CpuPlan::train(const PlanWeights& weights, const StepPlace& place, BlockTask fill,
                    BlockTask loss, std::span<float> gradients) {
  const Pass pass = {weights, place};
  const std::vector<Node>& nodes = layout_.graph().nodes();
  const std::vector<Layout::Segment>& segments = layout_.segments();
  MixedSpan span;
  for (const Layout::Segment& segment : segments) {
    const bool last = segment.end == nodes.size();
    each_block([&](Tensors& block, const Turn& turn) {
      MixedSpan::Laps laps(span);
      if (segment.begin == 0) fill(block);
      laps.end(Stage::lookup);
      forward_block(pass, segment, block);
      if (last) loss(block);
      laps.end(Stage::forward);
      if (last) backward_block(pass, segment, block, turn);
      laps.end(Stage::backward);
    });
    MixedSpan::Laps laps(span, threads_.threads());
    if (!last) nodes[segment.end].layer->forward(whole_batch(pass, segment.end, nullptr));
    laps.end(Stage::forward);
  }
  MixedSpan::Laps laps(span, threads_.threads());
  for (size_t i = segments.size() - 1; i-- > 0;) {
    const size_t cut = segments[i].end;
    nodes[cut].layer->backward(whole_batch(pass, cut, gradients.data()));
    each_block(
        [&](Tensors& block, const Turn& turn) { backward_block(pass, segments[i], block, turn); });
  }
  sums_.finish(gradients, threads_);
  laps.end(Stage::backward);
}

}  // namespace embertide
