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
};

// One epoch of batches. Shuffling permutes the splits, cuts their rows into windows, and permutes
// each window.
class BatchReader {
 public:
  static constexpr size_t max_rows = size_t{1} << 30;  // of a batch or a window

  BatchReader(const std::shared_ptr<Source>& source, Schema schema, const ReadOrder& order);

  // Returns false at the end, or once `cancelled` is set.
  bool next(Batch& batch, const std::atomic<bool>& cancelled);

 private:
  void seek(const std::atomic<bool>& cancelled);
  void next_window(const std::atomic<bool>& cancelled);
  // Both return the rows of the batch over all ranks.
  size_t next_in_order(Batch& batch, const std::atomic<bool>& cancelled);
  size_t next_shuffled(Batch& batch, const std::atomic<bool>& cancelled);
  std::pair<size_t, size_t> slice(size_t rows) const;

  ReadOrder order_;
  RowStream rows_;
  // The next window fills while this one drains, so every batch costs the same.
  Batch window_;
  Batch coming_;
  std::vector<uint32_t> permutation_;
  size_t drained_ = 0;
  uint64_t windows_ = 0;
};

}  // namespace embertide
