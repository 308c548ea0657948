#pragma once

#include "embertide/data/row_stream.h"

namespace embertide {

// With the source, these settle every batch.
struct ReadOrder {
  size_t batch_size = 1;  // over all ranks
  size_t window = 0;  // rows that are shuffled together, rounded up to whole batches; 0 keeps order
  uint64_t seed = 0;
  uint64_t epoch = 0;
  bool drop_remainder = false;
  uint64_t first_batch = 0;  // those before it have been trained already
  bool thin_negatives = false;
  // Each rank gets a slice of every batch, which in a short batch may be empty.
  size_t rank = 0;
  size_t ranks = 1;
  // The splits are dealt to this many streams. Each is read and shuffled by itself, and fills its
  // own slice of every batch, so a rank reads only the streams that its slice overlaps.
  size_t streams = 1;
  // If there are any, reading starts at the nearest, and adds its own. They change no batch.
  std::shared_ptr<Bookmarks> bookmarks;
};

// Those that a stream reads, in turn.
std::vector<uint32_t> splits_of(const Source& source, const ReadOrder& order, size_t stream);

// One stream's batches. Its rows are cut into windows, and each window is permuted.
class StreamReader {
 public:
  // It gives the part of each batch from `begin` to `end`, in units of 1 / `order.ranks`.
  StreamReader(const std::shared_ptr<Source>& source, Schema schema, const ReadOrder& order,
               size_t stream, size_t begin, size_t end, ThreadPool* threads);

  // Appends to the batch. Returns false at the end, or once `cancelled` is set.
  bool next(Batch& batch, const std::atomic<bool>& cancelled);

 private:
  void seek(const std::atomic<bool>& cancelled);
  void reserve_window(const std::atomic<bool>& cancelled);
  // Its first `passed` rows have been trained already.
  void next_window(size_t passed, const std::atomic<bool>& cancelled);
  // Both return the rows of the batch over all ranks.
  size_t next_in_order(Batch& batch, const std::atomic<bool>& cancelled);
  size_t next_shuffled(Batch& batch, const std::atomic<bool>& cancelled);
  bool is_kept(size_t rows) const;
  std::pair<size_t, size_t> slice(size_t rows) const;

  ReadOrder order_;  // with its own batch size and window
  size_t stream_;
  size_t begin_;
  size_t end_;
  ThreadPool* threads_;
  bool may_reserve_;  // until the first window
  RowStream rows_;
  // The next window fills while this one drains, so the decoding threads never wait for a burst.
  Batch window_;  // this rank's rows of it, shuffled
  Batch coming_;
  size_t drained_ = 0;  // of `window_`
  size_t left_ = 0;     // in the window, over all ranks
  uint64_t windows_ = 0;
};

// One epoch of a rank's batches. Shuffling permutes the splits first.
class BatchReader {
 public:
  static constexpr size_t max_rows = size_t{1} << 30;  // of a batch or a window

  // If there are `threads`, they share the copying and must outlive it.
  BatchReader(const std::shared_ptr<Source>& source, const Schema& schema, const ReadOrder& order,
              ThreadPool* threads = nullptr);

  // Returns false at the end, or once `cancelled` is set.
  bool next(Batch& batch, const std::atomic<bool>& cancelled);

 private:
  BatchLayout layout_;
  std::vector<std::unique_ptr<StreamReader>> streams_;  // those that have not ended
};

}  // namespace embertide
