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
  if (order_.first_batch > 0) seek(cancelled);
  if (order_.window == 0) {
    rows_.reset(batch);
    rows_.append(batch, order_.batch_size, cancelled);
  } else {
    next_shuffled(batch, cancelled);
  }
  return !cancelled && batch.rows >= (order_.drop_remainder ? order_.batch_size : 1);
}

void BatchReader::seek(const std::atomic<bool>& cancelled) {
  const size_t rows = std::exchange(order_.first_batch, 0) * order_.batch_size;
  const size_t into_window = order_.window == 0 ? 0 : rows % order_.window;
  rows_.skip(rows - into_window, cancelled);
  if (order_.window == 0) return;
  windows_ = rows / order_.window;
  next_window(cancelled);
  drained_ = std::min(into_window, window_.rows);
}

void BatchReader::next_window(const std::atomic<bool>& cancelled) {
  rows_.append(coming_, order_.window - coming_.rows, cancelled);
  std::swap(window_, coming_);
  rows_.reset(coming_);
  permutation_ = permutation(window_.rows, order_, ++windows_);
  drained_ = 0;
}

void BatchReader::next_shuffled(Batch& batch, const std::atomic<bool>& cancelled) {
  if (drained_ == window_.rows) next_window(cancelled);
  const size_t count = std::min(order_.batch_size, window_.rows - drained_);
  batch.take(window_, std::span(permutation_).subspan(drained_, count));
  drained_ += count;
  rows_.append(coming_, count, cancelled);
}

}  // namespace embertide
