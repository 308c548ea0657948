#include "embertide/train/batch_edits.h"

#include <algorithm>

#include "embertide/base/error.h"
#include "embertide/data/bags.h"

namespace embertide {
namespace {

void cross_again(const SparseFeature& feature, std::span<IdColumn> parts, size_t rows,
                 IdColumn& out) {
  Faults faults(rows);
  faults.enter(feature.name);
  std::swap(out, parts.front());
  for (const IdColumn& part : parts.subspan(1)) {
    std::swap(out, parts.front());
    cross_bags(parts.front(), part, rows, faults, out);
  }
  if (faults.any()) {
    invalid("with a column shuffled, ", in_quotes(feature.name), ": ", faults.first().cause);
  }
  finish_bags(feature, out);
}

}  // namespace

void take_last_features(const Batch& whole, size_t first_dense, size_t first_sparse, Batch& out) {
  if (first_dense > whole.layout.dense || first_sparse > whole.layout.sparse) {
    invalid("the batch has fewer features");
  }
  out.reset(whole.layout);
  out.append(whole, 0, whole.rows);
  out.layout.dense -= first_dense;
  out.layout.sparse -= first_sparse;
  out.ids.erase(out.ids.begin(), out.ids.begin() + static_cast<std::ptrdiff_t>(first_sparse));
  out.dense.clear();
  for (size_t row = 0; row < whole.rows; ++row) {
    out.dense.append({whole.dense_matrix().row(row) + first_dense, out.layout.dense});
  }
}

void take_with_donors(const Schema& schema, const Batch& sample, std::span<const uint32_t> rows,
                      std::span<const uint32_t> donors, const std::string& column, Batch& out) {
  if (rows.size() != donors.size()) invalid("each row needs one donor");
  Batch given;
  given.reset(sample.layout);
  given.append(sample, donors);
  out.reset(sample.layout);
  out.append(sample, rows);
  for (const DenseFeature& feature : schema.dense) {
    if (schema.columns[feature.column] != column) continue;
    for (size_t row = 0, at = feature.first_value; row < out.rows; ++row, at += out.layout.dense) {
      std::copy_n(&given.dense[at], feature.width, &out.dense[at]);
    }
  }
  const auto reads_it = [&](const SparseFeature& feature) {
    return feature.crossed.empty() && schema.columns[feature.column] == column;
  };
  size_t first_part = schema.sparse.size();
  for (size_t i = 0; i < schema.sparse.size(); ++i) {
    if (reads_it(schema.sparse[i])) std::swap(out.ids[i], given.ids[i]);
    first_part -= schema.sparse[i].crossed.size();
  }
  for (size_t i = 0; i < schema.sparse.size(); ++i) {
    const SparseFeature& feature = schema.sparse[i];
    const auto parts = std::span(out.ids).subspan(first_part, feature.crossed.size());
    if (std::ranges::any_of(feature.crossed, reads_it)) {
      cross_again(feature, parts, out.rows, out.ids[i]);
    }
    first_part += parts.size();
  }
}

}  // namespace embertide
