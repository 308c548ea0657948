#include "embertide/data/row_stream.h"

#include "embertide/data/head_start.h"
#include "embertide/data/piece_stream.h"

namespace embertide {

RowStream::RowStream(std::shared_ptr<Source> source, Schema schema, std::vector<uint32_t> splits,
                     std::optional<uint64_t> sampling, ThreadPool* threads)
    : source_(std::move(source)),
      schema_(std::move(schema)),
      splits_(std::move(splits)),
      threads_(threads) {
  if (schema_.negative_rate < 1 && !schema_.labels.empty()) sampling_ = sampling;
}

RowStream::~RowStream() = default;

size_t RowStream::append(Batch& batch, size_t rows, const std::atomic<bool>& cancelled) {
  return take(&batch, rows, cancelled);
}

void RowStream::seek(size_t row, const std::optional<StreamPoint>& from,
                     const std::atomic<bool>& cancelled) {
  if (from && from->rows <= row && from->turn <= splits_.size()) next_ = *from;
  const bool all_kept = !filters() && !source_->options.skip_bad_rows;
  while (all_kept && next_.turn < splits_.size()) {
    const std::optional<size_t> known = source_->info(splits_[next_.turn]).rows;
    if (!known || next_.rows - next_.rows_seen + *known > row) break;
    next_ = {.rows = next_.rows - next_.rows_seen + *known, .turn = next_.turn + 1};
  }
  take(nullptr, row - next_.rows, cancelled);
}

size_t RowStream::take(Batch* batch, size_t rows, const std::atomic<bool>& cancelled) {
  size_t taken = 0;
  while (taken < rows && !cancelled && (used_ < available_ || next_piece(cancelled))) {
    const size_t count = std::min(rows - taken, available_ - used_);
    if (batch != nullptr && count > 0 && filters()) {
      batch->append(piece_->batch, std::span(chosen_).subspan(used_, count), threads_);
    } else if (batch != nullptr && count > 0) {
      batch->append(piece_->batch, used_, used_ + count, threads_);
    }
    used_ += count;
    taken += count;
  }
  return taken;
}

bool RowStream::next_piece(const std::atomic<bool>& cancelled) {
  if (!pieces_) {
    std::vector<uint32_t> left(splits_.begin() + static_cast<ptrdiff_t>(next_.turn), splits_.end());
    const std::shared_ptr<HeadStart> early = source_->head_start.lock();
    if (early && next_.place.empty()) pieces_ = early->take(left);
    if (!pieces_)
      pieces_ = std::make_unique<PieceStream>(*source_, schema_, std::move(left), next_.place);
  }
  used_ = available_ = 0;
  piece_ = pieces_->next(cancelled);
  if (piece_ == nullptr) return false;
  next_.place = piece_->place;
  if (passed && !next_.place.empty()) passed(next_);
  report_faults(*piece_);
  if (filters()) choose_rows(*piece_);
  available_ = filters() ? chosen_.size() : piece_->batch.rows;
  next_.rows += available_;
  next_.rows_seen += piece_->batch.rows + piece_->lost.bad_rows;
  next_.good_rows_seen += piece_->batch.rows;
  if (piece_->last) next_ = {.rows = next_.rows, .turn = next_.turn + 1};
  if (piece_->last && passed) passed(next_);
  return true;
}

void RowStream::report_faults(const Piece& piece) {
  LostRows::Skip skip;
  if (source_->options.skip_bad_rows) {
    skip = std::bind_front(&Source::skipped, source_.get(), piece.split,
                           next_.rows_seen - next_.good_rows_seen);
  }
  piece.lost.report(source_->info(piece.split), next_.rows_seen, piece.batch.rows, skip);
}

void RowStream::choose_rows(const Piece& piece) {
  const auto drawn = [&](uint64_t stream, size_t row, double share) {
    const uint64_t bits = substream(substream(stream, piece.split), next_.good_rows_seen + row);
    return static_cast<double>(bits >> 11) * 0x1p-53 < share;
  };
  const Batch& batch = piece.batch;
  chosen_.clear();
  for (uint32_t row = 0; row < batch.rows; ++row) {
    if (const std::optional<Division>& division = schema_.division) {
      const bool held = division->time_column ? batch.late[row] != 0
                                              : drawn(division->seed, row, division->fraction);
      if (held != division->held) continue;
      const std::optional<Division>& then = schema_.subdivision;
      if (then && drawn(then->seed, row, then->fraction) != then->held) continue;
    }
    if (!sampling_ || *batch.label_matrix().row(row) > 0 ||
        drawn(*sampling_, row, schema_.negative_rate)) {
      chosen_.push_back(row);
    }
  }
}

}  // namespace embertide
