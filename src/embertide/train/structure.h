#pragma once

#include <string>
#include <vector>

#include "embertide/data/schema.h"
#include "embertide/embedding/field_ids.h"
#include "embertide/nn/loss.h"
#include "embertide/nn/tensors.h"

namespace embertide {

// Joins a sparse feature to a table, and the table's rows to columns of a graph input.
struct Field {
  size_t feature = 0;
  size_t table = 0;  // its place among the definition's
  size_t dim = 0;
  Pooling pooling = Pooling::sum;
  bool sequence = false;  // a row for each id, not for each bag
  bool weighted = false;  // whether the ids' weights count
  bool frozen = false;
  size_t input = 0;
  size_t first_value = 0;

  template <typename T>
  MatrixView<T> in(MatrixView<T> input_matrix) const {
    return input_matrix.col_range(first_value, first_value + dim);
  }
};

// What a batch gives to a model's fields. Its buffers are reused.
struct BatchFields {
  Extents extents;
  std::vector<FieldIds> ids;  // for each field, without its table
  Buffer<uint32_t> singles;   // 0, 1, 2...: the offsets that make each id a bag
};

// A model without its rows and weights: a network, and the wiring from a schema's columns to it.
// It is immutable. The definition's layout is in docs/formats.md.
class Structure {
 public:
  explicit Structure(Json definition);

  const Json& definition() const { return definition_; }
  const Schema& schema() const { return schema_; }
  const std::vector<Field>& fields() const { return fields_; }
  const Graph& graph() const { return graph_; }

  // `fields` borrows from `batch`.
  void find_fields(Batch& batch, BatchFields& fields) const;
  // Copies rows of a batch's dense matrix to the one that `place_of` gives for each of their
  // inputs.
  void fill_dense(ConstMatrix given, FunctionRef<Matrix(size_t input)> place_of) const;
  // Checks the values of one of the graph's outputs. It corrects those of the trained one if
  // training thinned the negative rows. `rows_before` is for the message.
  void settle(size_t output, Matrix values, uint64_t rows_before) const;
  // Packs settled values, and turns those of the trained output into scores.
  void write_scores(size_t output, Matrix values, float* scores) const;

 private:
  // A graph input that holds dense features.
  struct DenseInput {
    size_t input = 0;
    std::vector<Range> sources;  // the columns of a batch's dense matrix that it has, in turn
  };

  std::vector<GraphInput> wire_inputs();
  GraphInput wire_dense(const Json& settings, size_t input);
  GraphInput wire_targets(const Json& settings, size_t input);

  bool retrieves_ = false;  // whether it has targets
  Json definition_;
  Schema schema_;
  std::vector<LabelLoss> losses_;
  std::vector<Field> fields_;
  std::vector<DenseInput> dense_inputs_;
  Graph graph_;
};

}  // namespace embertide
