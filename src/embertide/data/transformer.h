#pragma once

#include "embertide/data/decode.h"

namespace embertide {

// Computes a schema's features from raw columns. It holds scratch space, so each thread has its
// own.
class Transformer {
 public:
  explicit Transformer(const Schema& schema) : schema_(schema) {}

  // `columns` is a record batch of the schema's columns. `out` gets all of its rows; those with a
  // fault hold arbitrary values. It may borrow keys from `columns`.
  void run(const ArrowData& columns, const TextRules& rules, Batch& out, Faults& faults);
  // The same for separate columns. What follows from shared ones alone is computed once.
  void run(std::span<const RawColumn> columns, size_t rows, const TextRules& rules, Batch& out,
           Faults& faults);
  // Of the last call, while its columns last: whether all rows share this feature.
  bool is_shared(const SparseFeature& feature) const;
  // Of that call too: tells the keeper how its ids are spelled.
  void spell(const SpellingShare& share, SpellingKeeper& keeper);

 private:
  CellRange cells(size_t column, std::string_view separator = {},
                  const Notation& notation = plain_notation);
  std::span<double> numbers(size_t width = 1);
  void labels(Batch& out);
  void divide(const Division& division, Batch& out);
  void row_weights(size_t column, Batch& out);
  void dense(const DenseFeature& feature, std::span<float> values);
  void clean_numbers(const DenseFeature& feature, const CellRange& given, std::span<float> values);
  void sparse(const SparseFeature& feature, IdColumn& out);
  void keys(const SparseFeature& feature, IdColumn& out);
  void cross(const SparseFeature& feature, IdColumn& out);
  float in_32_bits(double value, size_t row);

  const Schema& schema_;
  // Of the call under way.
  std::span<const RawColumn> columns_;
  size_t rows_ = 0;
  TextRules rules_;
  Faults* faults_ = nullptr;

  std::vector<RawColumn> of_batch_;
  Buffer<double> numbers_;
  Buffer<float> by_column_;  // the dense matrix, transposed
  NumberLists id_weights_;
};

}  // namespace embertide
