#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "embertide/data/faults.h"
#include "embertide/data/parsers/bytes.h"
#include "embertide/data/parsers/list_builder.h"

namespace embertide {

struct ArrowData;

// Gathers rows whose columns are named in each row, and hands them over as Arrow.
class TableBuilder {
 public:
  static constexpr size_t max_columns = 10'000;
  static constexpr size_t max_input_bytes = size_t{80} << 20;  // keeps offsets within 32 bits

  struct Column {
    std::string name;
    bool wanted = false;
    bool seen = false;
    bool always_list = false;  // or else it is a column of single values if each row has one
    ListBuilder values;
    Column* follower = nullptr;  // the one that came after it last time
  };

  // Without `wanted`, it keeps every column that it meets.
  explicit TableBuilder(const std::optional<std::vector<std::string>>& wanted);

  void expect_rows(size_t rows);
  // Throws past `max_columns`.
  [[gnu::always_inline]] Column& column(std::string_view name) {
    Column*& guess = previous_ != nullptr ? previous_->follower : first_;
    if (guess == nullptr || !same_text(guess->name, name)) [[unlikely]]
      guess = &find(name);
    previous_ = guess;
    previous_->seen = true;
    return *previous_;
  }

  // The place of the row that is being built.
  size_t row() const { return rows_; }
  void keep_row() {
    ++rows_;
    previous_ = nullptr;
  }
  void drop_row(std::string cause);

  const std::vector<BadRow>& bad_rows() const { return bad_rows_; }
  // Those that were met but not kept.
  std::vector<std::string> other_columns() const;
  // Makes a record batch of the wanted columns, in order. It takes the values away.
  void finish(ArrowData& out);

 private:
  Column& find(std::string_view name);
  Column*& place_of(std::string_view name);

  bool keep_all_ = true;
  size_t expected_rows_ = 0;
  std::deque<Column> columns_;
  std::vector<Column*> by_hash_;  // open-addressed
  Column* first_ = nullptr;
  Column* previous_ = nullptr;
  size_t rows_ = 0;
  std::vector<BadRow> bad_rows_;
};

}  // namespace embertide
