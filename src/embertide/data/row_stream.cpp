#include "embertide/data/row_stream.h"

#include "embertide/compute/kernels.h"
#include "embertide/data/decode.h"

namespace embertide {
namespace {

void write_column(std::span<const float> values, Buffer<float>& matrix, size_t first_row,
                  size_t columns, size_t column) {
  for (size_t i = 0; i < values.size(); ++i) matrix[(first_row + i) * columns + column] = values[i];
}

}  // namespace

RowStream::RowStream(std::shared_ptr<Source> source, Schema schema, std::vector<uint32_t> splits)
    : source_(std::move(source)), schema_(std::move(schema)), splits_(std::move(splits)) {}

void RowStream::reset(Batch& batch) const {
  batch.reset(schema_.labels.size(), schema_.dense.size(), schema_.ids.size());
}

size_t RowStream::chunk_rows() const {
  return chunk_.array.release != nullptr ? static_cast<size_t>(chunk_.array.length) : 0;
}

void RowStream::append(Batch& batch, size_t rows, const std::atomic<bool>& cancelled) {
  // Rows are written a column at a time, so a run of them should stay in the cache.
  constexpr size_t longest_run = 4096;
  while (rows > 0 && !cancelled) {
    if (chunk_used_ == chunk_rows() && !next_chunk()) return;
    const size_t count = std::min({rows, chunk_rows() - chunk_used_, longest_run});
    if (count > 0) decode(batch, count);
    rows -= count;
  }
}

void RowStream::skip(size_t rows, const std::atomic<bool>& cancelled) {
  for (; !reader_ && opened_ < splits_.size(); ++opened_) {
    const std::optional<size_t> known = source_->info(splits_[opened_]).rows;
    if (!known || *known > rows) break;
    rows -= *known;
  }
  while (rows > 0 && !cancelled) {
    if (chunk_used_ == chunk_rows() && !next_chunk()) return;
    const size_t count = std::min(rows, chunk_rows() - chunk_used_);
    chunk_used_ += count;
    rows -= count;
  }
}

bool RowStream::next_chunk() {
  chunk_first_ += chunk_rows();
  chunk_used_ = 0;
  chunk_.reset();
  while (!reader_ || !reader_->next(chunk_)) {
    reader_.reset();
    if (opened_ == splits_.size()) return false;
    reader_ = source_->open(splits_[opened_++]);
    chunk_first_ = 0;
  }
  if (static_cast<size_t>(chunk_.array.n_children) != schema_.size()) {
    invalid("a source gave ", chunk_.array.n_children, " columns for a schema of ", schema_.size());
  }
  return true;
}

void RowStream::decode(Batch& batch, size_t count) {
  batch.labels.extend(count * batch.label_count);
  batch.dense.extend(count * batch.dense_count);
  values_.resize(count);
  const std::string& file = source_->info(splits_[opened_ - 1]).name;
  for (size_t index = 0; index < schema_.size(); ++index) {
    try {
      decode_column(batch, index, count);
    } catch (const CellError& error) {
      invalid(file, ", row ", chunk_first_ + error.row() + 1, ", column ",
              in_quotes(schema_.name(index)), ": ", error.what());
    } catch (const Error& error) {
      invalid(file, ", column ", in_quotes(schema_.name(index)), ": ", error.what());
    }
  }
  batch.rows += count;
  chunk_used_ += count;
}

void RowStream::decode_column(Batch& batch, size_t index, size_t count) {
  const Column column = Column::of_batch(chunk_, index);
  if (index < batch.label_count) {
    decode_labels(column, chunk_used_, values_);
    write_column(values_, batch.labels, batch.rows, batch.label_count, index);
    return;
  }
  index -= batch.label_count;
  if (index < batch.dense_count) {
    const DenseColumn& dense = schema_.dense[index];
    decode_numbers(column, chunk_used_, dense.missing, values_);
    kernels().dense.standardise(values_.data(), count, dense.log, dense.mean, 1 / dense.deviation);
    write_column(values_, batch.dense, batch.rows, batch.dense_count, index);
    return;
  }
  decode_ids(column, chunk_used_, chunk_used_ + count,
             source_->info(splits_[opened_ - 1]).delimited, batch.ids[index - batch.dense_count]);
}

}  // namespace embertide
