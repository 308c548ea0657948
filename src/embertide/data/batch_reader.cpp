#include "embertide/data/batch_reader.h"

#include <numeric>

#include "embertide/data/source.h"

namespace embertide {
namespace {

// Stream 0 of an epoch orders the splits, stream k window k, and the last thins the negatives.
uint64_t stream_of(const ReadOrder& order, uint64_t number) {
  return substream(substream(order.seed, order.epoch), number);
}

std::vector<uint32_t> permutation(size_t size, const ReadOrder& order, uint64_t number) {
  std::vector<uint32_t> result(size);
  std::iota(result.begin(), result.end(), 0U);
  if (order.window == 0) return result;
  const uint64_t stream = stream_of(order, number);
  for (size_t i = size; i > 1; --i) std::swap(result[i - 1], result[substream(stream, i) % i]);
  return result;
}

}  // namespace

BatchReader::BatchReader(const std::shared_ptr<Source>& source, Schema schema,
                         const ReadOrder& order)
    : order_(order),
      rows_(source, std::move(schema), permutation(source->splits(), order, 0),
            order.thin_negatives ? std::optional(stream_of(order, UINT64_MAX)) : std::nullopt) {
  if (order.batch_size == 0 || std::max(order.batch_size, order.window) > max_rows) {
    invalid("a batch and a shuffle window hold from 1 to ", max_rows, " rows");
  }
  if (order.rank >= order.ranks) invalid("rank ", order.rank, " is not below ", order.ranks);
  order_.window = ceil_div(order.window, order.batch_size) * order.batch_size;
  coming_.reset(rows_.layout());
}

bool BatchReader::next(Batch& batch, const std::atomic<bool>& cancelled) {
  if (order_.first_batch > 0) seek(cancelled);
  batch.reset(rows_.layout());
  const size_t rows =
      order_.window == 0 ? next_in_order(batch, cancelled) : next_shuffled(batch, cancelled);
  return !cancelled && rows >= (order_.drop_remainder ? order_.batch_size : 1);
}

std::pair<size_t, size_t> BatchReader::slice(size_t rows) const {
  return {ceil_div(rows * order_.rank, order_.ranks),
          ceil_div(rows * (order_.rank + 1), order_.ranks)};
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
  coming_.reset(rows_.layout());
  permutation_ = permutation(window_.rows, order_, ++windows_);
  drained_ = 0;
}

size_t BatchReader::next_in_order(Batch& batch, const std::atomic<bool>& cancelled) {
  if (order_.ranks == 1) return rows_.append(batch, order_.batch_size, cancelled);
  window_.reset(rows_.layout());
  const auto [begin, end] = slice(rows_.append(window_, order_.batch_size, cancelled));
  batch.append(window_, begin, end);
  return window_.rows;
}

size_t BatchReader::next_shuffled(Batch& batch, const std::atomic<bool>& cancelled) {
  if (drained_ == window_.rows) next_window(cancelled);
  const size_t count = std::min(order_.batch_size, window_.rows - drained_);
  const auto [begin, end] = slice(count);
  batch.append(window_, std::span(permutation_).subspan(drained_ + begin, end - begin));
  drained_ += count;
  rows_.append(coming_, count, cancelled);
  return count;
}

}  // namespace embertide
