#include "embertide/data/transformer.h"

#include <cmath>
#include <limits>

#include "embertide/compute/kernels.h"
#include "embertide/data/bags.h"
#include "embertide/data/cells.h"

namespace embertide {
namespace {

constexpr double largest_float = std::numeric_limits<float>::max();

// Four rows at a time, which the compiler turns into shuffles of vectors.
void transpose(ConstMatrix in, float* __restrict out) {
  constexpr size_t block = 256;
  for (size_t first = 0; first < in.cols; first += block) {
    const size_t end = std::min(in.cols, first + block);
    size_t row = 0;
    for (; row + 4 <= in.rows; row += 4) {
      for (size_t col = first; col < end; ++col) {
        for (size_t k = 0; k < 4; ++k) out[col * in.rows + row + k] = in.row(row + k)[col];
      }
    }
    for (; row < in.rows; ++row) {
      for (size_t col = first; col < end; ++col) out[col * in.rows + row] = in.row(row)[col];
    }
  }
}

// A key for each value, and an empty bag for each NaN.
template <typename ToKey>
void keys_of_values(std::span<const double> values, IdColumn& out, const ToKey& to_key) {
  out.clear();
  for (size_t row = 0; row < values.size(); ++row) {
    if (std::isnan(values[row])) {
      out.ensure_offsets();
    } else {
      out.keys.push_back(to_key(values[row], row));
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
  of_batch_.clear();
  for (size_t i = 0; i < schema_.columns.size(); ++i)
    of_batch_.push_back({Column::of_batch(columns, i)});
  run(of_batch_, static_cast<size_t>(columns.array.length), rules, out, faults);
}

void Transformer::run(std::span<const RawColumn> columns, size_t rows, const TextRules& rules,
                      Batch& out, Faults& faults) {
  columns_ = columns;
  rules_ = rules;
  faults_ = &faults;
  out.reset(schema_.layout());
  out.rows = rows_ = rows;
  if (rows_ == 0) return;
  labels(out);
  if (schema_.division) divide(*schema_.division, out);
  if (schema_.weight) row_weights(*schema_.weight, out);
  by_column_.resize(rows_ * out.layout.dense);
  for (const DenseFeature& feature : schema_.dense) {
    dense(feature, {&by_column_[feature.first_value * rows_], feature.width * rows_});
  }
  out.dense.resize(by_column_.size());
  transpose(packed_matrix(by_column_.data(), out.layout.dense, rows_), out.dense.data());
  for (size_t i = 0; i < out.ids.size(); ++i) {
    const SparseFeature& feature = schema_.sparse[i];
    if (feature.kind == SparseFeature::Kind::ids && !feature.weights && feature.hash_size == 0 &&
        feature.offset == 0 && (rows_ == 1 || !is_shared(feature))) {
      out.ids[i].borrowed = columns[feature.column].column.words();
    }
    if (out.ids[i].borrowed == nullptr) sparse(feature, out.ids[i]);
  }
}

bool Transformer::is_shared(const SparseFeature& feature) const {
  if (feature.crossed.empty()) return columns_[feature.column].shared;
  return std::ranges::all_of(feature.crossed,
                             [this](const SparseFeature& part) { return is_shared(part); });
}

void Transformer::spell(const SpellingShare& share, SpellingKeeper& keeper) {
  for (const SparseFeature& feature : schema_.sparse) {
    if (rows_ == 0 || feature.kind != SparseFeature::Kind::ids || feature.hash_size > 0) continue;
    spell_ids(cells(feature.column, feature.separator, feature.notation), feature, share, keeper);
  }
}

CellRange Transformer::cells(size_t column, std::string_view separator, const Notation& notation) {
  faults_->enter(schema_.columns[column]);
  return {columns_[column].column, rows_, rules_, separator, *faults_, notation};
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

void Transformer::divide(const Division& division, Batch& out) {
  if (!division.time_column) return;
  read_times(cells(*division.time_column, {}, division.notation), true, numbers());
  out.late.resize(rows_);
  for (size_t row = 0; row < rows_; ++row) {
    if (std::isnan(numbers_[row])) faults_->add(row, "rows are held out by time, but it has none");
    out.late[row] = numbers_[row] >= division.from ? 1 : 0;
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

float Transformer::in_32_bits(double value, size_t row) {
  if (std::abs(value) <= largest_float) return static_cast<float>(value);
  faults_->add(row, value, " is not a finite number in 32 bits");
  return 0;
}

// `values` gets all rows' first values, then their second ones, and so on.
void Transformer::dense(const DenseFeature& feature, std::span<float> values) {
  if (rows_ > 1 && columns_[feature.column].shared) {
    const size_t rows = std::exchange(rows_, 1);
    dense(feature, values.first(feature.width));
    rows_ = rows;
    for (size_t i = feature.width; i-- > 0;) std::fill_n(&values[i * rows], rows, float{values[i]});
    return;
  }
  const CellRange given = cells(feature.column, feature.separator, feature.notation);
  const bool clipped = std::isfinite(feature.least) || std::isfinite(feature.most);
  if (feature.width > 1 || clipped || !read_plain_floats(given, values) ||
      !kernels().dense.within(values.data(), rows_, std::numeric_limits<float>::max())) {
    clean_numbers(feature, given, values);
  }
  for (size_t place = 0; place < feature.width; ++place) {
    kernels().dense.standardise(&values[place * rows_], rows_, feature.log, feature.mean[place],
                                feature.scale / feature.deviation[place]);
  }
}

void Transformer::clean_numbers(const DenseFeature& feature, const CellRange& given,
                                std::span<float> values) {
  const size_t width = feature.width;
  read_numbers(given, width, numbers(width));
  for (size_t place = 0; place < width; ++place) {
    // Apart from the check, this loop vectorises, and so has no branch on which cells are missing.
    const auto clean = [missing = double{feature.missing[place]}, least = feature.least,
                        most = feature.most](double value) {
      return std::min(std::max(std::isnan(value) ? missing : value, least), most);
    };
    double* own = numbers_.data() + place;
    for (size_t row = 0; row < rows_; ++row) own[row * width] = clean(own[row * width]);
    for (size_t row = 0; row < rows_; ++row) {
      values[place * rows_ + row] = in_32_bits(own[row * width], row);
    }
  }
}

void Transformer::sparse(const SparseFeature& feature, IdColumn& out) {
  if (feature.weights && columns_[*feature.weights].shared != is_shared(feature)) {
    invalid("the ids of ", in_quotes(feature.name),
            " and their weights must both be shared, or neither");
  }
  if (rows_ > 1 && is_shared(feature)) {
    const size_t rows = std::exchange(rows_, 1);
    sparse(feature, out);
    repeat_bag(out, rows_ = rows);
    return;
  }
  keys(feature, out);
  finish_bags(feature, out);
}

void Transformer::keys(const SparseFeature& feature, IdColumn& out) {
  using enum SparseFeature::Kind;
  if (feature.kind == ids) {
    if (feature.weights) {
      read_number_lists(cells(*feature.weights, feature.separator, feature.notation), id_weights_);
    }
    read_ids(cells(feature.column, feature.separator, feature.notation), feature.by_value,
             feature.weights ? &id_weights_ : nullptr, out);
  } else if (feature.kind == buckets) {
    read_numbers(cells(feature.column), 1, numbers());
    keys_of_values(numbers_, out, [&](double value, size_t row) {
      return bucket_of(in_32_bits(value, row), feature.bounds);
    });
  } else if (feature.kind == hour || feature.kind == weekday) {
    read_times(cells(feature.column, {}, feature.notation), true, numbers());
    keys_of_values(numbers_, out, [&](double seconds, size_t /*row*/) {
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
