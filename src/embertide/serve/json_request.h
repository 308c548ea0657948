#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "embertide/serve/column_builder.h"
#include "embertide/serve/json_scanner.h"

namespace embertide {

// What a model's requests must be like.
struct RequestForm {
  struct Limits {
    size_t rows;
    size_t values;      // counting gaps, and shared ones for each row
    size_t containers;  // arrays and objects
  };

  // `lists` names those of the `columns` that a flat list would be ambiguous in.
  RequestForm(const std::vector<std::string>& columns, const std::vector<std::string>& lists,
              Limits given);

  std::unordered_map<std::string, size_t> places;
  std::vector<bool> holds_lists;
  Limits limits;
};

// Reads the body of the server's /predict straight into columns: `rows`, as objects or as one
// object of lists, and `shared`. It refuses nothing. What is wrong, near a limit or unusual, such
// as an object for a value, is left to the front, which reads it or names the fault. A column gets
// the type that it would get from Python's values. The buffers are reused from request to request.
class JsonRequest {
 public:
  // Returns whether it has read the request.
  bool read(const RequestForm& form, std::string_view body);

  // In the form's order. They last until the next call of read().
  std::span<const RawColumn> columns() const { return columns_; }
  size_t rows() const { return rows_; }
  size_t bytes() const;

 private:
  // A column's values as they came. A row that is null or absent leaves a gap, which a later row
  // fills, once it is known whether the column holds lists.
  struct Cells {
    enum Source : uint8_t { absent, own, shared };

    Source source = absent;
    bool singles = false;
    unsigned kinds = 0;
    size_t rows = 0;  // up to the last that has named it
    Buffer<JsonValue> values;
    Buffer<int64_t> starts;  // of lists
  };
  // The bytes that led up to a value in the last row, and its column. Most rows repeat them.
  struct Lead {
    std::string_view bytes;
    Cells* cells;
  };

  bool read_body(JsonScanner& json);
  bool read_rows(JsonScanner& json);
  bool read_row(JsonScanner& json, size_t row);
  bool read_columns(JsonScanner& json, bool all_shared);
  static bool read_cell(JsonScanner& json, Cells& cells, size_t row);
  Cells* take_column(JsonScanner& json);
  bool build(Cells& cells, bool holds_lists, ColumnBuilder& builder) const;
  bool build_values(const Cells& cells, ColumnBuilder& builder) const;
  size_t shared_values() const;

  const RequestForm* form_ = nullptr;
  size_t most_rows_ = 0;
  size_t rows_ = 0;
  bool counted_ = false;             // whether `rows_` has come from the request
  std::vector<Cells> cells_;         // the form's, and then those of `others_`
  std::vector<std::string> others_;  // names that the model does not read
  std::string name_;
  std::vector<Lead> leads_;
  Buffer<char> texts_;
  std::vector<ColumnBuilder> builders_;
  std::vector<RawColumn> columns_;
};

}  // namespace embertide
