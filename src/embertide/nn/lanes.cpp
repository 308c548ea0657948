#include "embertide/nn/lanes.h"

#include <algorithm>

#include "embertide/base/memory.h"

namespace embertide {
namespace {

// Enough rows to repay fetching the weights.
constexpr size_t usual_block = 128;
constexpr size_t most_lanes = 256;

size_t block_samples(const Lanes::Sizes& sizes) {
  const size_t rows = std::clamp<size_t>(32768 / (sizes.row_values + 1), usual_block, 512);
  // Ragged rows get more room, or too few samples would be left for the other layers.
  const size_t length = ceil_div(sizes.most_rows + 1, sizes.samples + 1);
  return std::clamp<size_t>(4 * rows / length, 24, rows);
}

}  // namespace

size_t Lanes::samples_in_each(const Sizes& sizes) {
  const size_t block = block_samples(sizes);
  // Writing and adding up large sums costs a lane as much as a few samples do.
  const bool costly = sizes.sums > 32768;
  const size_t wanted =
      costly ? std::min<size_t>(sizes.samples / 8, 256) : std::min(sizes.samples / 16, block);
  return std::max({wanted, block / 2, ceil_div(sizes.samples, most_lanes)});
}

void Lanes::cut(const Sizes& sizes) {
  first_blocks_.resize(1);
  first_samples_.resize(1);
  const size_t block = block_samples(sizes);
  const size_t lane = samples_in_each(sizes);
  size_t left = sizes.samples;
  do {
    const size_t samples = std::min(lane, left);
    add_lane(samples, block);
    left -= samples;
  } while (left > 0);
}

void Lanes::add_lane(size_t samples, size_t block_samples) {
  const size_t count = std::max<size_t>((samples + block_samples / 2) / block_samples, 1);
  const size_t each = round_up(ceil_div(samples, count), 12);
  const size_t end = first_samples_.back() + samples;
  do {
    first_samples_.push_back(std::min(first_samples_.back() + each, end));
  } while (first_samples_.back() < end);
  first_blocks_.push_back(first_samples_.size() - 1);
}

}  // namespace embertide
