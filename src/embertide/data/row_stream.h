#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "embertide/data/batch.h"
#include "embertide/data/schema.h"
#include "embertide/data/source.h"

namespace embertide {

// Decodes the rows of a list of splits as one sequence, hiding the chunks that they arrive in.
class RowStream {
 public:
  RowStream(std::shared_ptr<Source> source, Schema schema, std::vector<uint32_t> splits);

  void reset(Batch& batch) const;
  // Appends up to `rows` rows. It appends fewer only at the end, or once `cancelled` is set.
  void append(Batch& batch, size_t rows, const std::atomic<bool>& cancelled);
  // Passes over rows without decoding them, and over whole splits without opening them.
  void skip(size_t rows, const std::atomic<bool>& cancelled);

 private:
  size_t chunk_rows() const;
  bool next_chunk();
  void decode(Batch& batch, size_t count);
  void decode_column(Batch& batch, size_t index, size_t count);

  std::shared_ptr<Source> source_;
  Schema schema_;
  std::vector<uint32_t> splits_;
  size_t opened_ = 0;
  std::unique_ptr<SplitReader> reader_;
  ArrowData chunk_;
  size_t chunk_first_ = 0;  // the row of the split at which the chunk starts
  size_t chunk_used_ = 0;
  Buffer<float> values_;
};

}  // namespace embertide
