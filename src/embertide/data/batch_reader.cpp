#include "embertide/data/batch_reader.h"

#include <numeric>

#include "embertide/data/source.h"

namespace embertide {
namespace {

// An epoch's streams of random numbers. Number 0 orders the splits, the next ones shuffle the
// windows, and the last thins the negatives.
uint64_t draws_of(const ReadOrder& order, uint64_t number) {
  return substream(substream(order.seed, order.epoch), number);
}

std::vector<uint32_t> permutation(size_t size, const ReadOrder& order, uint64_t number) {
  std::vector<uint32_t> result(size);
  std::iota(result.begin(), result.end(), 0U);
  if (order.window == 0) return result;
  const uint64_t stream = draws_of(order, number);
  for (size_t i = size; i > 1; --i) std::swap(result[i - 1], result[substream(stream, i) % i]);
  return result;
}

size_t share_start(size_t count, size_t share, size_t shares) {
  return ceil_div(count * share, shares);
}

}  // namespace

std::vector<uint32_t> splits_of(const Source& source, const ReadOrder& order, size_t stream) {
  const std::vector<uint32_t> all = permutation(source.splits(), order, 0);
  std::vector<uint32_t> own;
  for (size_t i = stream; i < all.size(); i += order.streams) own.push_back(all[i]);
  return own;
}

BatchReader::BatchReader(const std::shared_ptr<Source>& source, const Schema& schema,
                         const ReadOrder& order, ThreadPool* threads)
    : layout_(schema.layout()) {
  if (order.batch_size == 0 || std::max(order.batch_size, order.window) > max_rows) {
    invalid("a batch and a shuffle window hold from 1 to ", max_rows, " rows");
  }
  if (order.rank >= order.ranks) invalid("rank ", order.rank, " is not below ", order.ranks);
  if (order.streams == 0 || order.streams > order.batch_size) {
    invalid("a batch of ", order.batch_size, " rows cannot come from ", order.streams, " streams");
  }
  // A batch is ranks * streams units long.
  for (size_t stream = 0; stream < order.streams; ++stream) {
    const size_t first = stream * order.ranks;
    const size_t begin = std::max(first, order.rank * order.streams);
    const size_t end = std::min(first + order.ranks, (order.rank + 1) * order.streams);
    if (begin >= end) continue;
    streams_.push_back(std::make_unique<StreamReader>(source, schema, order, stream, begin - first,
                                                      end - first, threads));
  }
}

bool BatchReader::next(Batch& batch, const std::atomic<bool>& cancelled) {
  batch.reset(layout_);
  for (std::unique_ptr<StreamReader>& stream : streams_) {
    if (!stream->next(batch, cancelled)) stream.reset();
  }
  std::erase(streams_, nullptr);
  return !cancelled && !streams_.empty();
}

StreamReader::StreamReader(const std::shared_ptr<Source>& source, Schema schema,
                           const ReadOrder& order, size_t stream, size_t begin, size_t end,
                           ThreadPool* threads)
    : order_(order),
      stream_(stream),
      begin_(begin),
      end_(end),
      threads_(threads),
      may_reserve_(!source->options.frugal),
      rows_(source, std::move(schema), splits_of(*source, order, stream),
            order.thin_negatives ? std::optional(draws_of(order, UINT64_MAX)) : std::nullopt,
            threads) {
  order_.batch_size = share_start(order.batch_size, stream + 1, order.streams) -
                      share_start(order.batch_size, stream, order.streams);
  order_.window = ceil_div(order.window, order.batch_size) * order_.batch_size;
  coming_.reset(rows_.layout());
  if (!order_.bookmarks) return;
  rows_.passed = [this](const StreamPoint& point) {
    const size_t read_together = std::max(order_.window, order_.batch_size);
    order_.bookmarks->add(
        {stream_, round_up(point.rows, read_together) / order_.batch_size, point});
  };
}

bool StreamReader::next(Batch& batch, const std::atomic<bool>& cancelled) {
  if (order_.first_batch > 0) seek(cancelled);
  const size_t rows =
      order_.window == 0 ? next_in_order(batch, cancelled) : next_shuffled(batch, cancelled);
  return !cancelled && is_kept(rows);
}

bool StreamReader::is_kept(size_t rows) const {
  return rows >= (order_.drop_remainder ? order_.batch_size : 1);
}

std::pair<size_t, size_t> StreamReader::slice(size_t rows) const {
  if (!is_kept(rows)) return {0, 0};
  return {share_start(rows, begin_, order_.ranks), share_start(rows, end_, order_.ranks)};
}

void StreamReader::seek(const std::atomic<bool>& cancelled) {
  const uint64_t batch = std::exchange(order_.first_batch, 0);
  const size_t rows = batch * order_.batch_size;
  const size_t into_window = order_.window == 0 ? 0 : rows % order_.window;
  rows_.seek(rows - into_window,
             order_.bookmarks ? order_.bookmarks->find(stream_, batch) : std::nullopt, cancelled);
  if (order_.window == 0) return;
  windows_ = rows / order_.window;
  next_window(into_window, cancelled);
}

// The first rows tell how large a window will be, unless the data ends within them.
void StreamReader::reserve_window(const std::atomic<bool>& cancelled) {
  const size_t sampled = ceil_div(order_.window, 16);
  Batch sample;
  sample.reset(rows_.layout());
  if (rows_.append(sample, sampled, cancelled) == sampled) coming_.reset_for(sample, order_.window);
  coming_.append(sample, 0, sample.rows, threads_);
}

// A column is shuffled whole, while it is in the cache. Gathering batch by batch would fetch each
// of its cache lines once for every key in it.
void StreamReader::next_window(size_t passed, const std::atomic<bool>& cancelled) {
  const bool reserving = std::exchange(may_reserve_, false);
  if (reserving) reserve_window(cancelled);
  rows_.append(coming_, order_.window - coming_.rows, cancelled);
  std::vector<uint32_t> rows =
      permutation(coming_.rows, order_, windows_++ * order_.streams + stream_ + 1);
  size_t own = 0;
  for (size_t first = passed; first < rows.size(); first += order_.batch_size) {
    const auto [begin, end] = slice(std::min(order_.batch_size, rows.size() - first));
    for (size_t i = first + begin; i < first + end; ++i) rows[own++] = rows[i];
  }
  window_.reset(rows_.layout());
  if (reserving && own > 0) window_.reset_for(coming_, own);
  window_.append(coming_, std::span(rows).first(own), threads_);
  coming_.reset(rows_.layout());
  drained_ = 0;
  left_ = rows.size() - std::min(passed, rows.size());
}

size_t StreamReader::next_in_order(Batch& batch, const std::atomic<bool>& cancelled) {
  if (order_.ranks == 1 && order_.streams == 1)
    return rows_.append(batch, order_.batch_size, cancelled);
  window_.reset(rows_.layout());
  const auto [begin, end] = slice(rows_.append(window_, order_.batch_size, cancelled));
  batch.append(window_, begin, end, threads_);
  return window_.rows;
}

size_t StreamReader::next_shuffled(Batch& batch, const std::atomic<bool>& cancelled) {
  if (left_ == 0) next_window(0, cancelled);
  const size_t count = std::min(order_.batch_size, left_);
  const auto [begin, end] = slice(count);
  batch.append(window_, drained_, drained_ + end - begin, threads_);
  drained_ += end - begin;
  left_ -= count;
  rows_.append(coming_, count, cancelled);
  return count;
}

}  // namespace embertide
