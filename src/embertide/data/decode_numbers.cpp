#include <cmath>
#include <limits>
#include <map>
#include <ranges>

#include "embertide/data/decode.h"

namespace embertide {
namespace {

constexpr double absent = std::numeric_limits<double>::quiet_NaN();
constexpr double no_number = std::numeric_limits<double>::infinity();

double spelled_number(std::string_view text, DecimalMark mark) {
  if (const std::optional<double> number = number_of_text(text, mark)) return *number;
  if (equal_in_any_case(text, "true")) return 1;
  return equal_in_any_case(text, "false") ? 0 : no_number;
}

// Text that is no number gives `no_number`. An optional would cost a loop more than the digits do.
template <typename Value>
[[gnu::always_inline]] inline double as_double(Value value, DecimalMark mark) {
  if constexpr (is_text<Value>) {
    const int64_t small = small_integer(value);
    return small >= 0 ? static_cast<double>(small) : spelled_number(value, mark);
  } else if constexpr (std::is_arithmetic_v<Value>) {
    return static_cast<double>(value);
  } else if constexpr (std::is_same_v<Value, Moment>) {
    return static_cast<double>(value.seconds);
  } else {
    return absent;
  }
}

template <typename Value>
std::optional<double> number_of(Value value, DecimalMark mark) {
  const double number = as_double(value, mark);
  return is_text<Value> && number == no_number ? std::nullopt : std::optional(number);
}

template <typename Value>
[[gnu::cold]] double refuse_number(Value value, size_t row, Faults& faults) {
  const bool ambiguous =
      number_of(value, DecimalMark::point) || number_of(value, DecimalMark::comma);
  faults.add(row, shown(value),
             ambiguous ? " depends on the decimal mark; give it with --decimal"
                       : " is not a finite number; if the column holds ids, list it as sparse");
  return absent;
}

// Each row must have `width` values or none. `convert` takes a row and a value.
template <typename Convert>
void read_fixed(const CellRange& cells, size_t width, std::span<double> out,
                const Convert& convert) {
  const auto single = [&](size_t row, std::string_view text) {
    out[row] = text.empty() ? absent : convert(row, text);
  };
  if (width == 1 && cells.if_delimited(single)) return;
  std::ranges::fill(out, absent);
  size_t count = 0;
  cells.each_item(
      [&](size_t row, auto value) {
        if (count < width) out[row * width + count] = convert(row, value);
        ++count;
      },
      [&](size_t row) {
        if (count != width && count != 0) {
          cells.faults.add(row, "it holds ", count, " values, not ", width);
        }
        count = 0;
      });
}

// Logs of one task differ in letter case and in a closing full stop.
auto class_letters(std::string_view text) {
  text = trimmed(text);
  if (text.ends_with('.')) text.remove_suffix(1);
  return std::views::transform(text, [](char letter) { return lower_case(letter); });
}

bool is_class(std::string_view text, std::string_view name) {
  return std::ranges::equal(class_letters(text), class_letters(name));
}

class LabelRule {
 public:
  LabelRule(const LabelFeature& label, DecimalMark mark) : label_(label), mark_(mark) {
    for (const std::string& name : label.classes) {
      const std::optional<double> number = number_of(std::string_view(name), DecimalMark::point);
      if (number && !std::isnan(*number)) class_by_number_.emplace(*number, class_by_name_.size());
      class_by_name_.emplace(name, class_by_name_.size());
    }
    if (label.positive) positive_number_ = number_of(std::string_view(*label.positive), mark);
  }

  // Nothing for a value that is no label.
  template <typename Value>
  std::optional<double> operator()(Value value) const {
    const std::optional<double> number = number_of(value, mark_);
    if (label_.task == Task::multiclass) return class_of(value, number);
    if (label_.positive) {
      if constexpr (is_text<Value>) {
        if (is_class(value, *label_.positive)) return 1;
        if (label_.negative && is_class(value, *label_.negative)) return 0;
      }
      if (label_.negative || (number && std::isnan(*number))) return std::nullopt;
      return number && number == positive_number_ ? 1 : 0;
    }
    return number ? of_number(*number) : std::nullopt;
  }

  std::string wanted() const {
    if (label_.task == Task::multiclass)
      return cat("one of its ", label_.classes.size(), " classes");
    if (label_.positive && label_.negative) {
      return cat(in_quotes(*label_.positive), " or ", in_quotes(*label_.negative));
    }
    if (label_.positive) return "present";
    if (label_.threshold || label_.task == Task::regression) return "a number";
    return label_.minus_one
               ? "-1 or 1"
               : "0, 1, a number between them, true or false (or else give --threshold or --task)";
  }

 private:
  template <typename Value>
  std::optional<double> class_of(Value value, std::optional<double> number) const {
    if constexpr (is_text<Value>) {
      if (const auto found = class_by_name_.find(trimmed(value)); found != class_by_name_.end())
        return found->second;
    }
    if (!number || std::isnan(*number)) return std::nullopt;
    const auto found = class_by_number_.find(*number);
    return found != class_by_number_.end() ? std::optional<double>(found->second) : std::nullopt;
  }

  std::optional<double> of_number(double number) const {
    if (std::isnan(number) || std::abs(number) > std::numeric_limits<float>::max())
      return std::nullopt;
    if (label_.task == Task::regression) return number;
    if (label_.threshold) return static_cast<float>(number) >= *label_.threshold ? 1 : 0;
    if (label_.minus_one && number == -1) return 0;
    return number >= 0 && number <= 1 ? std::optional(number) : std::nullopt;
  }

  const LabelFeature& label_;
  DecimalMark mark_;
  std::optional<double> positive_number_;
  std::map<std::string_view, size_t> class_by_name_;
  std::map<double, size_t> class_by_number_;
};

template <typename Value>
std::optional<double> seconds_of(Value value, bool counts) {
  if constexpr (is_text<Value>) {
    if (const std::optional<Moment> time = Moment::of_text(value)) return time->seconds;
  }
  const std::optional<double> number = number_of(value, DecimalMark::unknown);
  if (!number || std::isnan(*number) || std::is_same_v<Value, Moment>) return number;
  const std::optional<Moment> time = counts ? Moment::of_number(*number) : std::nullopt;
  return time ? std::optional(static_cast<double>(time->seconds)) : std::nullopt;
}

// A number such as 14102109 is read by its digits, of which it may have lost a leading zero.
template <typename Value>
std::optional<double> seconds_by_format(Value value, std::string_view format) {
  if constexpr (is_text<Value>) {
    if (const std::optional<Moment> time = Moment::of_format(value, format)) return time->seconds;
  }
  if (const std::optional<double> seconds = seconds_of(value, false)) return seconds;
  const double number = number_of(value, DecimalMark::unknown).value_or(-1);
  if (number < 0 || number > 0x1p53 || number != std::floor(number)) return std::nullopt;
  const std::string digits = std::to_string(static_cast<int64_t>(number));
  const auto time = Moment::of_format(std::string(digits.size() % 2, '0') + digits, format);
  return time ? std::optional(static_cast<double>(time->seconds)) : std::nullopt;
}

}  // namespace

void read_numbers(const CellRange& cells, size_t width, std::span<double> out) {
  const auto copy = [out](const auto& cell) {
    for (size_t row = 0; row < out.size(); ++row) out[row] = static_cast<double>(cell(row));
  };
  if (width == 1 && cells.if_plain<std::is_arithmetic>(copy)) return;
  read_fixed(cells, width, out, [&cells, mark = cells.mark()](size_t row, auto value) {
    const double number = as_double(value, mark);
    const bool bad = is_text<decltype(value)> && number == no_number;
    return bad ? refuse_number(value, row, cells.faults) : number;
  });
}

bool read_plain_floats(const CellRange& cells, std::span<float> out) {
  return cells.if_plain<std::is_arithmetic>([out](const auto& cell) {
    // By way of a double, as every other path rounds.
    for (size_t row = 0; row < out.size(); ++row) {
      out[row] = static_cast<float>(static_cast<double>(cell(row)));
    }
  });
}

std::string class_of_text(std::string_view text) {
  const auto letters = class_letters(text);
  return {letters.begin(), letters.end()};
}

void read_labels(const CellRange& cells, const LabelFeature& label, std::span<double> out) {
  bool in_range = label.task == Task::binary && !label.positive && !label.threshold;
  const auto copy = [&](const auto& cell) {
    for (size_t row = 0; row < out.size(); ++row) out[row] = static_cast<double>(cell(row));
    for (const double value : out) in_range &= static_cast<bool>(int{value >= 0} & int{value <= 1});
  };
  if (in_range && cells.if_plain<std::is_arithmetic>(copy) && in_range) return;

  const LabelRule rule(label, cells.mark());
  const auto refuse = [&](size_t row, const std::string& value) {
    cells.faults.add(row, "a label must be ", rule.wanted(), ", not ", value);
    return 0.0;
  };
  read_fixed(cells, 1, out, [&](size_t row, auto value) {
    const std::optional<double> result = rule(value);
    return result ? *result : refuse(row, shown(value));
  });
  for (size_t row = 0; row < out.size(); ++row) {
    if (std::isnan(out[row])) out[row] = refuse(row, shown(NoValue{}));
  }
}

void read_times(const CellRange& cells, bool counts, std::span<double> out) {
  const std::string& format = cells.notation.time_format;
  const std::string wanted =
      format.empty() ? "such as 2024-03-01 09:30:00" : cat("in the format ", in_quotes(format));
  read_fixed(cells, 1, out, [&](size_t row, auto value) {
    const std::optional<double> seconds =
        format.empty() ? seconds_of(value, counts) : seconds_by_format(value, format);
    if (!seconds) {
      cells.faults.add(row, shown(value), " is not a time ", wanted,
                       "; Hour and Weekday take a format");
    }
    return seconds.value_or(absent);
  });
}

void read_number_lists(const CellRange& cells, NumberLists& out) {
  out.values.clear();
  out.offsets.assign(1, 0);
  out.values.reserve(cells.rows);
  out.offsets.reserve(cells.rows + 1);
  const auto item = [&out, mark = cells.mark()](size_t /*row*/, auto value) {
    out.values.push_back(as_double(value, mark));
  };
  const auto end = [&](size_t /*row*/) { out.offsets.push_back(out.values.size()); };
  const auto single = [&](size_t row, std::string_view text) {
    if (!text.empty()) item(row, text);
    end(row);
  };
  if (!cells.if_delimited(single)) cells.each_item(item, end);
}

}  // namespace embertide
