#include "embertide/data/transformer.h"

#include <cmath>
#include <limits>

#include "embertide/compute/kernels.h"
#include "embertide/data/bags.h"
#include "embertide/data/cells.h"

namespace embertide {
namespace {

constexpr double largest_float = std::numeric_limits<float>::max();

// A key for each value, and an empty bag for each NaN.
template <typename ToKey>
void keys_of_values(std::span<const double> values, IdColumn& out, const ToKey& to_key) {
  out.clear();
  for (const double value : values) {
    if (std::isnan(value)) {
      out.ensure_offsets();
    } else {
      out.keys.push_back(to_key(value));
    }
    if (!out.offsets.empty()) out.offsets.push_back(out.key_count());
  }
}

}  // namespace

void Transformer::run(const ArrowData& columns, const TextRules& rules, Batch& out,
                      Faults& faults) {
  if (static_cast<size_t>(columns.array.n_children) != schema_.columns.size()) {
    invalid("a source gave ", columns.array.n_children, " columns for a schema of ",
            schema_.columns.size());
  }
  columns_ = &columns;
  rules_ = rules;
  faults_ = &faults;
  out.reset(schema_.layout());
  out.rows = rows_ = static_cast<size_t>(columns.array.length);
  if (rows_ == 0) return;
  labels(out);
  if (schema_.weight) row_weights(*schema_.weight, out);
  out.dense.resize(rows_ * out.layout.dense);
  for (const DenseFeature& feature : schema_.dense) dense(feature, out);
  for (size_t i = 0; i < out.ids.size(); ++i) sparse(schema_.sparse[i], out.ids[i]);
}

CellRange Transformer::cells(size_t column, std::string_view separator) {
  faults_->enter(schema_.columns[column]);
  return {Column::of_batch(*columns_, column), rows_, rules_, separator, *faults_};
}

std::span<double> Transformer::numbers(size_t width) {
  numbers_.resize(rows_ * width);
  return numbers_;
}

void Transformer::labels(Batch& out) {
  const size_t count = schema_.labels.size();
  out.labels.resize(rows_ * count);
  for (size_t i = 0; i < count; ++i) {
    read_labels(cells(schema_.labels[i].column), schema_.labels[i], numbers());
    for (size_t row = 0; row < rows_; ++row) {
      out.labels[row * count + i] = static_cast<float>(numbers_[row]);
    }
  }
}

void Transformer::row_weights(size_t column, Batch& out) {
  read_numbers(cells(column), 1, numbers());
  out.weights.resize(rows_);
  for (size_t row = 0; row < rows_; ++row) {
    const double weight = numbers_[row];
    const bool valid = weight >= 0 && weight <= largest_float;
    if (!valid) {
      faults_->add(row, "a row's weight must be a finite number of at least 0, not ",
                   std::isnan(weight) ? shown(NoValue{}) : shown(weight));
    }
    out.weights[row] = valid ? static_cast<float>(weight) : 0;
  }
}

void Transformer::refuse_infinite(std::span<double> values, size_t width) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (std::abs(values[i]) > largest_float) {
      faults_->add(i / width, std::exchange(values[i], 0), " is not a finite number in 32 bits");
    }
  }
}

void Transformer::dense(const DenseFeature& feature, Batch& out) {
  const size_t width = feature.width;
  const std::span<double> given = numbers(width);
  read_numbers(cells(feature.column, feature.separator), width, given);
  const double least = feature.least;
  const double most = feature.most;
  if (std::isfinite(least) || std::isfinite(most)) {
    for (double& value : given) value = std::min(std::max(value, least), most);  // keeps a NaN
  }
  refuse_infinite(given, width);
  values_.resize(rows_);
  const std::span<float> values = values_;
  for (size_t place = 0; place < width; ++place) {
    const auto missing =
        static_cast<float>(std::min(std::max<double>(feature.missing[place], least), most));
    for (size_t row = 0; row < values.size(); ++row) {
      const auto value = static_cast<float>(given[row * width + place]);
      values[row] = std::isnan(value) ? missing : value;
    }
    kernels().dense.standardise(values.data(), rows_, feature.log, feature.mean[place],
                                feature.scale / feature.deviation[place]);
    float* column = &out.dense[feature.first_value + place];
    const size_t stride = out.layout.dense;
    for (size_t row = 0; row < values.size(); ++row) column[row * stride] = values[row];
  }
}

void Transformer::sparse(const SparseFeature& feature, IdColumn& out) {
  keys(feature, out);
  if (feature.max_length > 0) truncate_bags(out, feature.max_length, feature.keep_last);
  if (feature.hash_size > 0) {
    for (Key& key : out.keys) key = hashed_key(key, feature.hash_size);
  }
}

void Transformer::keys(const SparseFeature& feature, IdColumn& out) {
  using enum SparseFeature::Kind;
  if (feature.kind == ids) {
    if (feature.weights) read_number_lists(cells(*feature.weights, feature.separator), id_weights_);
    read_ids(cells(feature.column, feature.separator), feature.by_value,
             feature.weights ? &id_weights_ : nullptr, out);
  } else if (feature.kind == buckets) {
    read_numbers(cells(feature.column), 1, numbers());
    refuse_infinite(numbers_, 1);
    keys_of_values(numbers_, out, [&](double value) {
      return bucket_of(static_cast<float>(value), feature.bounds);
    });
  } else if (feature.kind == hour || feature.kind == weekday) {
    read_times(cells(feature.column), true, numbers());
    keys_of_values(numbers_, out, [&](double seconds) {
      const Moment time = {static_cast<int64_t>(std::clamp(seconds, -0x1p62, 0x1p62))};
      return static_cast<Key>(feature.kind == hour ? time.hour() : time.weekday());
    });
  } else {
    this->cross(feature, out);
  }
}

void Transformer::cross(const SparseFeature& feature, IdColumn& out) {
  IdColumn so_far;
  IdColumn next;
  sparse(feature.crossed.front(), out);
  for (const SparseFeature& part : std::span(feature.crossed).subspan(1)) {
    sparse(part, next);
    std::swap(so_far, out);
    faults_->enter(feature.name);
    cross_bags(so_far, next, rows_, *faults_, out);
  }
}

}  // namespace embertide
