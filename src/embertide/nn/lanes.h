#pragma once

#include <vector>

#include "embertide/nn/block.h"

namespace embertide {

// A batch's samples, cut into *blocks* that stay in a cache. One thread takes the neighbouring
// blocks of a *lane* in order, and sums their gradients. The cut depends on shapes alone, so
// neither the threads nor their timing change a sum.
class Lanes {
 public:
  struct Sizes {
    size_t samples = 0;
    size_t most_rows = 0;   // of any dimension, the ragged ones included
    size_t row_values = 0;  // in all of a block's tensors
    size_t sums = 0;        // values in a lane's
  };

  // Of each lane but the last.
  static size_t samples_in_each(const Sizes& sizes);
  void cut(const Sizes& sizes);

  size_t size() const { return first_blocks_.size() - 1; }
  size_t blocks() const { return first_blocks_.back(); }
  Range blocks_of(size_t lane) const { return {first_blocks_[lane], first_blocks_[lane + 1]}; }
  Range samples_of(size_t block) const {
    return {first_samples_[block], first_samples_[block + 1]};
  }

 private:
  void add_lane(size_t samples, size_t block_samples);

  std::vector<size_t> first_blocks_ = {0};
  std::vector<size_t> first_samples_ = {0};
};

}  // namespace embertide
