#include "embertide/nn/gradient_sums.h"

#include "embertide/compute/kernels.h"

namespace embertide {
namespace {

constexpr size_t product_tile_rows = 96;
constexpr size_t product_tile_columns = 12 * panel_width;
constexpr size_t sum_tile_values = 2048;

// Whether a lane's sums would take more memory than the factors of its rows do.
bool is_large(const ParameterSpec& weight) {
  return weight.rows * weight.cols > 192 * (weight.rows + weight.cols);
}

}  // namespace

GradientSums::GradientSums(const Layout& layout)
    : graph_(layout.graph()),
      sums_(graph_.parameters().size()),
      row_values_(layout.row_values(true) + layout.row_values(false)) {
  if (layout.mode() != Mode::training) return;
  std::vector<size_t> small;
  for (const Node& node : graph_.nodes()) {
    for (size_t k = 0; k < node.parameter_count && !node.layer->needs_whole_batch(); ++k) {
      const size_t index = node.first_parameter + k;
      const ParameterSpec& spec = graph_.parameters()[index].spec;
      const bool packed = k == 0 && has_packed_product(node);
      if (packed && is_large(spec)) {
        large_.push_back(index);
        kept_row_values_ += spec.rows + spec.cols;
        continue;
      }
      small.push_back(index);
      sums_[index] = {lane_values_, packed ? padded_stride(spec.cols) : spec.cols};
      lane_values_ += round_up(spec.rows * sums_[index].stride, 16);
    }
  }
  // The long tasks come first, so that the threads end together.
  for (const size_t index : large_) add_tiles(index, product_tile_rows, product_tile_columns);
  for (const size_t index : small)
    add_tiles(index, ceil_div(sum_tile_values, sums_[index].stride), sum_tile_values);
}

void GradientSums::add_tiles(size_t parameter, size_t height, size_t width) {
  const ParameterSpec& spec = graph_.parameters()[parameter].spec;
  for (size_t row = 0; row < spec.rows; row += height) {
    for (size_t column = 0; column < spec.cols; column += width) {
      tiles_.push_back({parameter,
                        {row, std::min(row + height, spec.rows)},
                        {column, std::min(column + width, spec.cols)}});
    }
  }
}

void GradientSums::bind(const Lanes& lanes) {
  lanes_ = lanes.size();
  blocks_ = lanes.blocks();
  values_.clear();
  values_.resize(lanes_ * lane_values_);
  for (const size_t index : large_) {
    if (sums_[index].kept.size() < blocks_) sums_[index].kept.resize(blocks_);
  }
}

void GradientSums::lend(size_t index, const Turn& turn, Frame& frame) {
  const Node& node = graph_.nodes()[index];
  for (size_t k = has_packed_product(node) ? 1 : 0; k < node.parameter_count; ++k) {
    const ConstMatrix shape = frame.parameters[k];
    float* values = &values_[turn.lane * lane_values_ + sums_[node.first_parameter + k].offset];
    if (turn.first) std::fill_n(values, shape.rows * shape.cols, 0.0F);
    frame.parameter_gradients[k] = packed_matrix(values, shape.rows, shape.cols);
  }
}

void GradientSums::add_product(size_t node, const Turn& turn, const Frame& frame,
                               const ProductKernels& products) {
  Sum& sum = sums_[graph_.nodes()[node].first_parameter];
  const ConstMatrix g = frame.output_gradient;
  if (sum.stride == 0) {
    sum.kept[turn.block].gradient.assign(products, {g, true});
    sum.kept[turn.block].input.assign(products, {frame.inputs[0]});
    return;
  }
  float* values = &values_[turn.lane * lane_values_ + sum.offset];
  multiply_transposed(products, g, frame.inputs[0], packed_matrix(values, g.cols, sum.stride),
                      !turn.first);
}

void GradientSums::finish(std::span<float> gradients, ThreadPool& threads) const {
  const size_t items = large_.empty() ? values_.size() / 32 : SIZE_MAX;
  threads.for_items(items).run(tiles_.size(), [&](size_t index) {
    const Tile& tile = tiles_[index];
    const Matrix out = graph_.parameters()[tile.parameter]
                           .in(gradients.data())
                           .row_range(tile.rows.begin, tile.rows.end)
                           .col_range(tile.columns.begin, tile.columns.end);
    sums_[tile.parameter].stride == 0 ? multiply(tile, out) : add_up(tile, out);
  });
}

void GradientSums::add_up(const Tile& tile, Matrix out) const {
  const Sum& sum = sums_[tile.parameter];
  const size_t first = sum.offset + tile.rows.begin * sum.stride + tile.columns.begin;
  for (size_t lane = 0; lane < lanes_; ++lane) {
    kernels().dense.copy({&values_[lane * lane_values_ + first], out.rows, out.cols, sum.stride},
                         out, lane > 0);
  }
}

// The sums grow in a padded buffer, since the rows of `out` may all meet in one set of a cache.
void GradientSums::multiply(const Tile& tile, Matrix out) const {
  thread_local Buffer<float> room;
  const size_t stride = padded_stride(product_tile_columns);
  room.resize(product_tile_rows * stride);
  const Matrix sums = {room.data(), out.rows, round_up(out.cols, panel_width), stride};
  for (size_t block = 0; block < blocks_; ++block) {
    const Factors& factors = sums_[tile.parameter].kept[block];
    const ConstMatrix rows = factors.gradient.cells().row_range(tile.rows.begin, tile.rows.end);
    factors.input.multiply_cells(rows, tile.columns.begin, sums, block > 0);
  }
  kernels().dense.copy(sums.col_range(0, out.cols), out, false);
}

}  // namespace embertide
