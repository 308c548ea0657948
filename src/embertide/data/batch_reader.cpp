#include "embertide/data/batch_reader.h"

#include <numeric>

#include "embertide/base/thread_pool.h"

namespace embertide {
namespace {

// Stream 0 orders the splits, and stream k window k.
std::vector<uint32_t> permutation(size_t size, const ReadOrder& order, uint64_t number) {
  std::vector<uint32_t> result(size);
  std::iota(result.begin(), result.end(), 0U);
  if (order.window == 0) return result;
  const uint64_t stream = substream(substream(order.seed, order.epoch), number);
  for (size_t i = size; i > 1; --i) std::swap(result[i - 1], result[substream(stream, i) % i]);
  return result;
}

}  // namespace

BatchReader::BatchReader(const std::shared_ptr<Source>& source, Schema schema,
                         const ReadOrder& order)
    : order_(order), rows_(source, std::move(schema), permutation(source->splits(), order, 0)) {
  if (order.batch_size == 0 || std::max(order.batch_size, order.window) > max_rows) {
    invalid("a batch and a shuffle window hold from 1 to ", max_rows, " rows");
  }
  order_.window = ceil_div(order.window, order.batch_size) * order.batch_size;
  rows_.reset(coming_);
}

bool BatchReader::next(Batch& batch, const std::atomic<bool>& cancelled) {
  if (order_.window == 0) {
    rows_.reset(batch);
    rows_.append(batch, order_.batch_size, cancelled);
  } else {
    next_shuffled(batch, cancelled);
  }
  return !cancelled && batch.rows >= (order_.drop_remainder ? order_.batch_size : 1);
}

void BatchReader::next_shuffled(Batch& batch, const std::atomic<bool>& cancelled) {
  if (drained_ == window_.rows) {
    rows_.append(coming_, order_.window - coming_.rows, cancelled);
    std::swap(window_, coming_);
    rows_.reset(coming_);
    permutation_ = permutation(window_.rows, order_, ++windows_);
    drained_ = 0;
  }
  const size_t count = std::min(order_.batch_size, window_.rows - drained_);
  batch.take(window_, std::span(permutation_).subspan(drained_, count));
  drained_ += count;
  rows_.append(coming_, count, cancelled);
}

}  // namespace embertide
