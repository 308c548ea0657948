#include "embertide/data/parsers/table_builder.h"

#include <algorithm>
#include <bit>
#include <memory>

#include "embertide/base/hash.h"
#include "embertide/data/column.h"
#include "embertide/data/parsers/arrow_export.h"

namespace embertide {
namespace {

void export_values(const ArrowExport& out, const std::string& name,
                   const std::shared_ptr<const ListBuilder>& values) {
  const auto size = static_cast<size_t>(values->starts.back());
  if (values->kind == ListBuilder::Kind::integers) {
    out.make("l", name, size, 0, {nullptr, values->integers.data()}, values);
  } else if (values->kind == ListBuilder::Kind::floats) {
    out.make("f", name, size, 0, {nullptr, values->floats.data()}, values);
  } else if (values->kind == ListBuilder::Kind::text) {
    out.make("z", name, size, 0, {nullptr, values->text_starts.data(), values->text.data()},
             values);
  } else {
    out.make("n", name, size, 0, {}, nullptr);
  }
}

void export_column(const ArrowExport& out, TableBuilder::Column& column, size_t rows) {
  column.values.cut_or_pad(rows);
  column.values.begin(rows);
  const auto values = std::make_shared<const ListBuilder>(std::move(column.values));
  int32_t departures = column.always_list ? 1 : 0;
  for (int32_t row = 0; const int32_t start : values->starts) departures |= start ^ row++;
  const bool single = departures == 0;
  if (!single) out.make("+l", column.name, rows, 1, {nullptr, values->starts.data()}, values);
  export_values(single ? out : out.child(0), single ? column.name : "item", values);
}

// Arrow's names are UTF-8 and end at a zero byte.
bool is_valid_name(std::string_view name) {
  size_t expected = 0;
  for (const char letter : name) {
    const auto ones = static_cast<size_t>(std::countl_one(static_cast<unsigned char>(letter)));
    if (letter == 0 || ones > 4 || (ones == 1) != (expected > 0)) return false;
    expected = ones == 1 ? expected - 1 : std::max<size_t>(ones, 1) - 1;
  }
  return expected == 0;
}

}  // namespace

TableBuilder::TableBuilder(const std::optional<std::vector<std::string>>& wanted) : by_hash_(256) {
  if (!wanted) return;
  for (const std::string& name : *wanted) find(name);
  keep_all_ = false;
}

void TableBuilder::expect_rows(size_t rows) {
  expected_rows_ = rows;
  for (Column& column : columns_) column.values.starts.reserve(rows + 1);
}

TableBuilder::Column*& TableBuilder::place_of(std::string_view name) {
  const size_t mask = by_hash_.size() - 1;
  size_t at = hash_text(name) & mask;
  while (by_hash_[at] != nullptr && by_hash_[at]->name != name) at = (at + 1) & mask;
  return by_hash_[at];
}

TableBuilder::Column& TableBuilder::find(std::string_view name) {
  if (Column* found = place_of(name)) return *found;
  if (columns_.size() == max_columns) invalid("there are more than ", max_columns, " columns");
  if (!is_valid_name(name)) invalid("a column's name is not UTF-8");
  Column& column = columns_.emplace_back(Column{.name = std::string(name), .wanted = keep_all_});
  if (keep_all_) column.values.starts.reserve(expected_rows_ + 1);
  place_of(name) = &column;
  if (4 * columns_.size() > by_hash_.size()) {
    by_hash_.assign(2 * by_hash_.size(), nullptr);
    for (Column& each : columns_) place_of(each.name) = &each;
  }
  return column;
}

void TableBuilder::drop_row(std::string cause) {
  for (Column& column : columns_) {
    if (column.values.rows() > rows_) column.values.cut_or_pad(rows_);
  }
  bad_rows_.push_back({rows_ + bad_rows_.size(), "", std::move(cause)});
  previous_ = nullptr;
}

std::vector<std::string> TableBuilder::other_columns() const {
  std::vector<std::string> names;
  for (const Column& column : columns_) {
    if (column.seen && !column.wanted) names.push_back(column.name);
  }
  return names;
}

void TableBuilder::finish(ArrowData& out) {
  out.reset();
  const auto count = static_cast<size_t>(std::ranges::count(columns_, true, &Column::wanted));
  const ArrowExport batch = {out.schema, out.array};
  batch.make("+s", "", rows_, count, {nullptr}, nullptr);
  for (size_t i = 0; i < count; ++i) export_column(batch.child(i), columns_[i], rows_);
}

}  // namespace embertide
