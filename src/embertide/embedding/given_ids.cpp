#include "embertide/embedding/given_ids.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "embertide/base/error.h"
#include "embertide/embedding/distinct_keys.h"

namespace embertide {
namespace {

void check_count(size_t ids) {
  if (ids > DistinctKeys::max_ids) invalid("bags hold at most ", DistinctKeys::max_ids, " ids");
}

void check_offsets(std::span<const int64_t> offsets, size_t ids) {
  check_count(ids);
  if (offsets.empty()) invalid("offsets are empty, but n bags need n + 1 offsets");
  if (offsets.front() != 0) invalid("offsets must start at 0, not at ", offsets.front());
  if (const auto fall = std::ranges::is_sorted_until(offsets); fall != offsets.end()) {
    invalid("offsets go backwards at position ", fall - offsets.begin(), ", from ", *(fall - 1),
            " to ", *fall);
  }
  if (static_cast<size_t>(offsets.back()) != ids) {
    invalid("offsets must end at the number of ids, ", ids, ", not at ", offsets.back(),
            " (n bags need n + 1 offsets)");
  }
}

void check_weights(std::span<const float> weights, size_t ids) {
  if (weights.size() != ids) invalid("there are ", weights.size(), " weights for ", ids, " ids");
  if (!kernels().dense.within(weights.data(), ids, std::numeric_limits<float>::max())) {
    invalid("weights hold NaN or infinity");
  }
}

}  // namespace

GivenIds::GivenIds(std::span<const Key> keys, std::optional<std::span<const int64_t>> offsets,
                   std::optional<std::span<const float>> weights, Pooling pooling)
    : keys_(keys), weights_(weights.value_or(std::span<const float>())), pooling_(pooling) {
  if (weights && !offsets) invalid("weights apply to bags, so they need offsets");
  if (!offsets) return;
  check_offsets(*offsets, keys.size());
  if (weights) check_weights(*weights, keys.size());
  // Bags of one id each take the faster path of plain ids.
  if (!weights && offsets->size() == keys.size() + 1 &&
      std::ranges::adjacent_find(*offsets) == offsets->end()) {
    return;
  }
  std::ranges::transform(*offsets, offsets_.extend(offsets->size()),
                         [](int64_t offset) { return static_cast<uint32_t>(offset); });
}

std::optional<Key> GivenIds::first_beyond(uint64_t bound) const {
  const auto found = std::ranges::find_if(keys_, [bound](Key key) { return key >= bound; });
  return found == keys_.end() ? std::nullopt : std::optional(*found);
}

void GivenIds::omit(Key padding) {
  if (std::ranges::find(keys_, padding) == keys_.end()) return;
  if (offsets_.empty()) {
    check_count(keys_.size());
    offsets_.resize(keys_.size() + 1);
    std::iota(offsets_.begin(), offsets_.end(), 0U);
  }
  Buffer<Key> keys;
  Buffer<float> weights;
  size_t next = 0;
  for (uint32_t& offset : offsets_) {
    for (; next < offset; ++next) {
      if (keys_[next] == padding) continue;
      keys.push_back(keys_[next]);
      if (!weights_.empty()) weights.push_back(weights_[next]);
    }
    offset = static_cast<uint32_t>(keys.size());
  }
  keys_ = kept_keys_ = std::move(keys);
  weights_ = kept_weights_ = std::move(weights);
}

}  // namespace embertide
