#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "embertide/data/batch.h"
#include "embertide/data/bookmarks.h"
#include "embertide/data/schema.h"

namespace embertide {

class PieceStream;
struct Piece;

// The rows of a list of splits as one sequence, hiding the pieces that they arrive in. A bad row
// throws with its place, or is skipped if the source's options say so.
class RowStream {
 public:
  // With a `sampling` stream, negative rows are thinned to the schema's rate. `threads` share
  // the copying, and may be null.
  RowStream(std::shared_ptr<Source> source, Schema schema, std::vector<uint32_t> splits,
            std::optional<uint64_t> sampling, ThreadPool* threads);
  RowStream(const RowStream&) = delete;
  RowStream& operator=(const RowStream&) = delete;
  ~RowStream();

  BatchLayout layout() const { return schema_.layout(); }
  // Returns how many rows it took: fewer only at the end, or once `cancelled` is set.
  size_t append(Batch& batch, size_t rows, const std::atomic<bool>& cancelled);
  // Goes to this row, before any rows are taken. It reads neither what lies before a point that an
  // equal stream has passed on its way there, nor splits of known size.
  void seek(size_t row, const std::optional<StreamPoint>& from, const std::atomic<bool>& cancelled);

  std::function<void(const StreamPoint&)> passed;  // may be empty

 private:
  size_t take(Batch* batch, size_t rows, const std::atomic<bool>& cancelled);
  bool next_piece(const std::atomic<bool>& cancelled);
  void report_faults(const Piece& piece);
  bool filters() const { return sampling_ || schema_.division; }
  void choose_rows(const Piece& piece);

  std::shared_ptr<Source> source_;
  Schema schema_;
  std::vector<uint32_t> splits_;
  std::optional<uint64_t> sampling_;
  ThreadPool* threads_;
  std::unique_ptr<PieceStream> pieces_;  // started at the first need
  const Piece* piece_ = nullptr;
  std::vector<uint32_t> chosen_;  // its rows that sampling and the division keep
  size_t used_ = 0;
  size_t available_ = 0;
  StreamPoint next_;  // before the next piece, whose place is known only once it has come
};

}  // namespace embertide
