#pragma once

// One view of single values, lists, and text that holds a list.

#include <string>
#include <type_traits>

#include "embertide/data/column.h"
#include "embertide/data/faults.h"
#include "embertide/data/notation.h"
#include "embertide/data/numerals.h"
#include "embertide/data/printed_list.h"

namespace embertide {

// How a split writes text.
struct TextRules {
  bool delimited = false;  // cells come from a CSV file: they are trimmed, and an empty one is null
  DecimalMark mark = DecimalMark::unknown;
};

template <typename Value>
inline constexpr bool is_text = std::is_same_v<Value, std::string_view>;

// A value as a message shows it.
template <typename Value>
std::string shown(Value value) {
  if constexpr (is_text<Value>) {
    return in_quotes(value);
  } else if constexpr (std::is_arithmetic_v<Value>) {
    return cat(value);
  } else {
    return std::is_same_v<Value, Moment> ? "a time" : "an empty cell";
  }
}

// Calls `take` with each item of text such as "a|b" or "['a', 'b']". Empty items are left out.
template <typename Take>
void each_text_item(std::string_view text, std::string_view separator, const Take& take) {
  text = trimmed(text);
  const bool bracketed = text.starts_with('[') && text.ends_with(']');
  if (bracketed) text = text.substr(1, text.size() - 2);
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    std::string_view item = trimmed(text.substr(0, end));
    text.remove_prefix(std::min(end + separator.size(), text.size()));
    if (bracketed && item.size() > 1 && item.front() == item.back() &&
        (item.front() == '"' || item.front() == '\'')) {
      item = item.substr(1, item.size() - 2);
    }
    if (!item.empty()) take(item);
  }
}

// The cells of one column of a chunk.
struct CellRange {
  Column column;
  size_t rows;
  TextRules rules;
  std::string_view separator;  // if text holds lists
  Faults& faults;
  const Notation& notation = plain_notation;

  DecimalMark mark() const {
    const bool commas_cut = separator == "," || (separator == " " && notation.printed);
    return commas_cut ? DecimalMark::point : rules.mark;
  }

  // Calls `item(row, value)` for each value of a row, and then `end(row)`. A null has no values,
  // and a list's null item is a NoValue.
  template <typename Item, typename End>
  void each_item(const Item& item, const End& end) const {
    if (column.is_list()) {
      each_list_item(item, end);
      return;
    }
    column.visit([&](const auto& cell) {
      for (size_t row = 0; row < rows; end(row++)) {
        if (!column.is_null(row)) take_cell(row, cell(row), item);
      }
    });
  }

  // If every row has exactly one value of a type that `wanted` accepts, calls `body` with a
  // function from a row to its value, and returns true.
  template <template <typename> typename Wanted, typename Body>
  bool if_plain(const Body& body) const {
    bool plain = false;
    if (column.is_list() || column.may_have_nulls()) return false;
    column.visit([&](const auto& cell) {
      if constexpr (Wanted<decltype(cell(0))>::value) {
        body(cell);
        plain = true;
      }
    });
    return plain;
  }

  // If these are cells of delimited text that hold no lists, calls `take(row, text)` for each, and
  // returns true. The text is trimmed, and empty for a null.
  template <typename Take>
  bool if_delimited(const Take& take) const {
    const auto [starts, bytes] = column.texts();
    if (!rules.delimited || !separator.empty() || starts == nullptr) return false;
    for (size_t row = 0, count = rows; row < count; ++row) {
      const std::string_view text(bytes + starts[row], bytes + starts[row + 1]);
      take(row, text.empty() || has_plain_ends(text) ? text : trimmed(text));
    }
    return true;
  }

 private:
  template <typename Value, typename Item>
  void take_cell(size_t row, Value value, const Item& item) const {
    if constexpr (is_text<Value>) {
      if (!separator.empty() && notation.printed) {
        take_printed(row, value, item);
        return;
      }
      if (!separator.empty()) {
        each_text_item(value, separator, [&](std::string_view text) { item(row, text); });
        return;
      }
      if (rules.delimited) value = trimmed(value);
      if (rules.delimited && value.empty()) return;
    }
    item(row, value);
  }

  template <typename Item>
  void take_printed(size_t row, std::string_view text, const Item& item) const {
    PrintedList list(text, separator);
    for (auto found = list.next(); found != PrintedList::Item::end; found = list.next()) {
      if (found == PrintedList::Item::text) {
        item(row, list.text());
      } else if (found == PrintedList::Item::null) {
        item(row, NoValue{});
      } else {
        faults.add(row, "the list was cut short with '...' when it was printed; write it in full ",
                   "or as Parquet, or leave the column out with --ignore");
      }
    }
  }

  template <typename Item, typename End>
  void each_list_item(const Item& item, const End& end) const {
    const Column items = column.items();
    items.visit([&](const auto& cell) {
      for (size_t row = 0; row < rows; end(row++)) {
        const size_t last = column.is_null(row) ? 0 : column.list_start(row + 1);
        for (size_t i = column.list_start(row); i < last; ++i) {
          if (items.is_null(i)) {
            item(row, NoValue{});
          } else {
            take_cell(row, cell(i), item);
          }
        }
      }
    });
  }
};

}  // namespace embertide
