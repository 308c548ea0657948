#pragma once

#include <memory>
#include <string>
#include <vector>

#include "embertide/data/schema.h"
#include "embertide/embedding/field_ids.h"
#include "embertide/nn/weights.h"
#include "embertide/store/store.h"

namespace embertide {

// Joins a sparse feature to a table, and the table's rows to columns of a graph input.
struct Field {
  size_t feature = 0;
  Table* table = nullptr;
  Pooling pooling = Pooling::sum;
  bool sequence = false;  // a row for each id, not for each bag
  bool weighted = false;  // whether the ids' weights count
  bool frozen = false;
  size_t input = 0;
  size_t first_value = 0;

  template <typename T>
  MatrixView<T> in(MatrixView<T> input_matrix) const {
    return input_matrix.col_range(first_value, first_value + table->dim());
  }
};

// A graph input that holds dense features.
struct DenseInput {
  size_t input = 0;
  std::vector<size_t> sources;  // for each of its columns, that of a batch's dense matrix
};

// Tables, a network, and the wiring from a schema's columns to both. Its store's lock guards the
// network's weights too. The definition's layout is in docs/formats.md.
class Model {
 public:
  // Adds the definition's tables to the store, unless it has them.
  Model(Json definition, std::shared_ptr<Store> store);

  static std::shared_ptr<Model> load(const std::string& folder, const StoreOptions& options);
  // Takes the store's lock.
  void save(const std::string& folder);

  const Json& definition() const { return definition_; }
  const Schema& schema() const { return schema_; }
  const std::shared_ptr<Store>& store() const { return store_; }
  const std::vector<Field>& fields() const { return fields_; }
  const std::vector<DenseInput>& dense_inputs() const { return dense_inputs_; }
  const Graph& graph() const { return graph_; }
  Weights& weights() { return weights_; }

  // How the model was trained and how far, saved for the front end.
  const Json& progress() const { return progress_; }
  void set_progress(Json progress) { progress_ = std::move(progress); }

 private:
  std::vector<GraphInput> wire_inputs();
  GraphInput wire_input(const Json& settings, size_t input);

  Json definition_;
  Schema schema_;
  std::shared_ptr<Store> store_;
  std::vector<Field> fields_;
  std::vector<DenseInput> dense_inputs_;
  Graph graph_;
  Weights weights_;
  Json progress_ = Json::object({});
};

}  // namespace embertide
