#pragma once

#include "embertide/nn/lanes.h"
#include "embertide/nn/plan_weights.h"

namespace embertide {

// Sums the gradients of a network's parameters over the blocks of a batch. Most are summed in each
// lane, and then over the lanes. A large product's would not fit a cache, so the blocks keep its
// factors, and it is multiplied afterwards, by tiles.
class GradientSums {
 public:
  // Where a block lies.
  struct Turn {
    size_t lane, block;
    bool first;  // in its lane
  };

  explicit GradientSums(const Layout& layout);

  size_t lane_values() const { return lane_values_; }
  // What a block keeps for each of its rows.
  size_t kept_row_values() const { return kept_row_values_; }
  Lanes::Sizes sizes(size_t samples, size_t most_rows) const {
    return {samples, most_rows, row_values_, lane_values_};
  }
  void bind(const Lanes& lanes);

  // Threads call these two for different lanes. The first points a frame at its lane's sums.
  void lend(size_t node, const Turn& turn, Frame& frame);
  // Takes the block's share of the gradient of a packed product's weights.
  void add_product(size_t node, const Turn& turn, const Frame& frame,
                   const ProductKernels& products);

  // Writes the totals, laid out like the weights.
  void finish(std::span<float> gradients, ThreadPool& threads) const;

 private:
  struct Factors {
    PackedRows gradient;
    PackedPanels input;
  };
  struct Sum {
    size_t offset = 0;          // in a lane's values
    size_t stride = 0;          // 0 if it is not there
    std::vector<Factors> kept;  // by block, if it is multiplied afterwards
  };
  // A part of one parameter's total.
  struct Tile {
    size_t parameter;
    Range rows, columns;
  };

  void add_tiles(size_t parameter, size_t height, size_t width);
  void add_up(const Tile& tile, Matrix out) const;
  void multiply(const Tile& tile, Matrix out) const;

  const Graph& graph_;
  std::vector<Sum> sums_;      // by parameter
  std::vector<size_t> large_;  // the parameters that are multiplied afterwards
  std::vector<Tile> tiles_;
  size_t row_values_;
  size_t lane_values_ = 0;
  size_t kept_row_values_ = 0;
  size_t lanes_ = 0;
  size_t blocks_ = 0;
  Buffer<float> values_;
};

}  // namespace embertide
