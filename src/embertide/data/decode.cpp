#include "embertide/data/decode.h"

#include <cmath>
#include <limits>
#include <type_traits>

#include "embertide/data/cells.h"

namespace embertide {
namespace {

constexpr double absent = std::numeric_limits<double>::quiet_NaN();
constexpr double no_number = std::numeric_limits<double>::infinity();

template <typename Value>
constexpr bool is_text = std::is_same_v<Value, std::string_view>;

template <typename Value>
std::optional<Key> key_of(Value value, bool delimited, size_t row) {
  if constexpr (is_text<Value>) {
    if (delimited) value = trimmed(value);
    return delimited && value.empty() ? std::nullopt : std::optional(key_of_text(value));
  } else if constexpr (std::is_integral_v<Value>) {
    return static_cast<Key>(value);
  } else if constexpr (std::is_floating_point_v<Value>) {
    try {
      return std::isnan(value) ? std::nullopt : std::optional(key_of_float(value));
    } catch (const Error& error) {
      throw CellError(row, error.what());
    }
  } else {
    return std::nullopt;
  }
}

template <typename Value>
double number_of(Value value, decltype(number_of_text) parse) {
  if constexpr (is_text<Value>) {
    return parse(value).value_or(no_number);
  } else if constexpr (std::is_arithmetic_v<Value>) {
    return static_cast<double>(value);
  } else {
    return absent;
  }
}

// Calls `take(index, number)` for `count` rows from `begin`.
template <typename Take>
void each_number(const Column& column, size_t begin, size_t count, decltype(number_of_text) parse,
                 const Take& take) {
  column.visit([&](const auto& cell) {
    for (size_t i = 0; i < count; ++i) {
      take(i, column.is_null(begin + i) ? absent : number_of(cell(begin + i), parse));
    }
  });
}

std::string cell_text(const Column& column, size_t row) {
  std::string text = "an empty cell";
  if (column.is_null(row)) return text;
  column.visit([&](const auto& cell) {
    using Value = decltype(cell(row));
    if constexpr (is_text<Value>) {
      if (!trimmed(cell(row)).empty()) text = in_quotes(cell(row));
    } else if constexpr (std::is_arithmetic_v<Value>) {
      text = cat(cell(row));
    }
  });
  return text;
}

void decode_lists(const Column& column, size_t begin, size_t end, IdColumn& out) {
  out.ensure_offsets();
  const Column items = column.items();
  items.visit([&](const auto& cell) {
    for (size_t row = begin; row < end; ++row) {
      const size_t last = column.is_null(row) ? 0 : column.list_start(row + 1);
      for (size_t i = column.list_start(row); i < last; ++i) {
        if (items.is_null(i)) continue;
        if (const std::optional<Key> key = key_of(cell(i), false, row)) out.keys.push_back(*key);
      }
      out.end_bag();
    }
  });
}

}  // namespace

void decode_ids(const Column& column, size_t begin, size_t end, bool delimited, IdColumn& out) {
  if (column.is_list()) {
    decode_lists(column, begin, end, out);
    return;
  }
  column.visit([&](const auto& cell) {
    if constexpr (std::is_integral_v<decltype(cell(0))>) {
      if (!column.may_have_nulls() && out.offsets.empty()) {
        Key* keys = out.keys.extend(end - begin);
        for (size_t row = begin; row < end; ++row) *keys++ = static_cast<Key>(cell(row));
        return;
      }
    }
    for (size_t row = begin; row < end; ++row) {
      const auto key = column.is_null(row) ? std::nullopt : key_of(cell(row), delimited, row);
      if (key) {
        out.keys.push_back(*key);
      } else {
        out.ensure_offsets();
      }
      if (!out.offsets.empty()) out.end_bag();
    }
  });
}

void decode_numbers(const Column& column, size_t begin, float missing, std::span<float> out) {
  each_number(column, begin, out.size(), number_of_text, [&](size_t i, double value) {
    if (std::abs(value) > std::numeric_limits<float>::max()) {
      throw CellError(begin + i, cat(cell_text(column, begin + i), " is not a finite number; ",
                                     "if the column holds ids, list it as sparse"));
    }
    out[i] = std::isnan(value) ? missing : static_cast<float>(value);
  });
}

void decode_labels(const Column& column, size_t begin, std::span<float> out) {
  each_number(column, begin, out.size(), label_of_text, [&](size_t i, double value) {
    if (std::isnan(value) || value < 0 || value > 1) {
      throw CellError(begin + i, cat("a label must be 0, 1, a number between them, true or false, ",
                                     "not ", cell_text(column, begin + i)));
    }
    out[i] = static_cast<float>(value);
  });
}

void probe_numbers(const Column& column, std::span<double> out) {
  each_number(column, 0, out.size(), number_of_text,
              [&](size_t i, double value) { out[i] = value; });
}

}  // namespace embertide
