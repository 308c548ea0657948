#pragma once

// What a model reads, and how each feature follows from the raw columns. docs/formats.md has the
// JSON, and docs/features.md the meaning. A `column` is a place in Schema::columns.

#include <optional>
#include <string>
#include <vector>

#include "embertide/base/json.h"
#include "embertide/data/batch.h"
#include "embertide/data/notation.h"

namespace embertide {

// What a label holds: a probability, any number, or a class.
enum class Task : uint8_t { binary, regression, multiclass };

struct LabelFeature {
  size_t column = 0;
  Task task = Task::binary;
  std::string loss = "binary";  // one of nn/losses; by default the one named after the task
  float loss_weight = 1;
  std::vector<std::string> classes;  // a row's label is its place among these
  std::optional<float> threshold;
  std::optional<std::string> positive;
  std::optional<std::string> negative;  // without it, all but `positive` is
  bool minus_one = false;               // whether -1 stands for 0
};

// One side of a division of the rows: by a fraction that is drawn from a seed, or by time.
struct Division {
  bool held = false;  // whether this is the fraction, or the later rows
  double fraction = 0;
  uint64_t seed = 0;
  std::optional<size_t> time_column;
  Notation notation;
  double from = 0;  // in seconds
};

// Its steps run in the order of the members.
struct DenseFeature {
  std::string name;
  size_t column = 0;
  std::string separator;
  Notation notation;
  size_t width = 1;
  size_t first_value = 0;      // in a batch's dense matrix
  std::vector<float> missing;  // this, `mean` and `deviation` have `width` values
  double least = 0;
  double most = 0;
  bool log = false;
  float scale = 1;
  std::vector<float> mean;
  std::vector<float> deviation;
};

struct SparseFeature {
  enum class Kind : uint8_t { ids, buckets, hour, weekday, cross };

  std::string name;
  Kind kind = Kind::ids;
  size_t column = 0;
  std::string separator;
  Notation notation;
  bool by_value = false;
  std::optional<size_t> weights;  // a column
  std::vector<float> bounds;      // of buckets; none for log squared
  std::vector<SparseFeature> crossed;
  size_t max_length = 0;  // 0 for any
  bool keep_last = false;
  uint64_t offset = 0;     // added to each key
  uint64_t hash_size = 0;  // 0 leaves keys as they are
};

// What is read beside the features.
enum class Targets : uint8_t { none, labels, weighted_labels };

class Schema {
 public:
  Schema(const Json& settings, Targets targets);

  BatchLayout layout() const;
  size_t sparse_place(const std::string& name) const;
  const DenseFeature& dense_feature(const std::string& name) const;

  std::vector<std::string> columns;  // sources deliver these, in this order
  std::vector<LabelFeature> labels;
  std::optional<size_t> weight;
  std::vector<DenseFeature> dense;
  std::vector<SparseFeature> sparse;
  std::optional<Division> division;
  std::optional<Division> subdivision;  // of the rows on that side, by a fraction
  double negative_rate = 1;             // the share of negative rows that training keeps
};

// Of the scores of a schema's labels: each label's, or `label=class` for each of its classes.
std::vector<std::string> output_names(const Json& labels);

}  // namespace embertide
