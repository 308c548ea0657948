#include "embertide/data/printed_list.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "embertide/data/numerals.h"

namespace embertide {
namespace {

bool is_gap(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }
bool is_opening(char c) { return c == '[' || c == '(' || c == '{'; }
bool is_closing(char c) { return c == ']' || c == ')' || c == '}'; }
bool is_quote(char c) { return c == '\'' || c == '"'; }

// What Python, NumPy, PyTorch, Spark, R and SQL print before a bracket.
bool is_constructor(std::string_view name) {
  constexpr std::array<std::string_view, 12> names = {
      "array",       "tensor",       "list",     "tuple",       "set",    "frozenset",
      "densevector", "wrappedarray", "arrayseq", "arraybuffer", "vector", "c"};
  return name.starts_with("np.") || std::ranges::any_of(names, [name](std::string_view each) {
           return equal_in_any_case(name, each);
         });
}

bool is_array_setting(std::string_view item) {
  return item.starts_with("dtype=") || item.starts_with("shape=") || item.starts_with("device=") ||
         item.starts_with("grad_fn=") || item.starts_with("requires_grad=");
}

bool is_null_item(std::string_view item) {
  return item == "None" || item == "<NA>" || equal_in_any_case(item, "nan") ||
         equal_in_any_case(item, "null");
}

void append_utf8(uint32_t code, std::string& out) {
  if (code < 0x80) {
    out += static_cast<char>(code);
    return;
  }
  const unsigned more = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  out += static_cast<char>(0xff80U >> more | code >> 6 * more);
  for (unsigned i = more; i-- > 0;) out += static_cast<char>(0x80 | (code >> 6 * i & 0x3f));
}

// Takes \xe9, \u00e9 or \U000000e9 from the start of `text`.
std::optional<uint32_t> take_code(std::string_view& text) {
  const size_t digits = text.starts_with("\\x")   ? 2
                        : text.starts_with("\\u") ? 4
                        : text.starts_with("\\U") ? 8
                                                  : 0;
  if (digits == 0 || text.size() < 2 + digits) return std::nullopt;
  uint32_t code = 0;
  const char* end = text.data() + 2 + digits;
  if (std::from_chars(text.data() + 2, end, code, 16).ptr != end) return std::nullopt;
  text.remove_prefix(2 + digits);
  return code;
}

// Takes a backslash and what follows it. JSON writes a large code point as two surrogates.
void take_escape(std::string_view& text, bool bytes, std::string& out) {
  if (const std::optional<uint32_t> code = take_code(text)) {
    const std::optional<uint32_t> low = *code >> 10 == 0x36 ? take_code(text) : std::nullopt;
    if (bytes) {
      out += static_cast<char>(*code);
    } else {
      append_utf8(low ? 0x10000 + ((*code & 0x3ff) << 10 | (*low & 0x3ff)) : *code, out);
    }
    return;
  }
  const size_t control = std::string_view("bfnrt").find(text[1]);
  out += control == std::string_view::npos ? text[1] : "\b\f\n\r\t"[control];
  text.remove_prefix(2);
}

}  // namespace

PrintedList::PrintedList(std::string_view text, std::string_view separator)
    : rest_(trimmed(text)), separator_(separator) {
  const size_t first = rest_.find_first_of("[{");
  braced_ = first != std::string_view::npos && rest_[first] == '{';
  if (first != 0 && std::isnan(number_of_text(rest_).value_or(0))) rest_ = {};
}

PrintedList::Item PrintedList::next() {
  while (!rest_.empty()) {
    if (const size_t size = separator_at(0); size > 0 || is_gap(rest_[0]) || is_closing(rest_[0])) {
      rest_.remove_prefix(std::max<size_t>(size, 1));
    } else if (take_quoted()) {
      return Item::text;
    } else if (!take_opening()) {
      take_bare();
      if (item_ == "...") return Item::elided;
      if (!is_array_setting(item_)) return is_null_item(item_) ? Item::null : Item::text;
    }
  }
  return Item::end;
}

// The size of the separator there, or 0.
size_t PrintedList::separator_at(size_t place) const {
  if (separator_ == " ") return is_gap(rest_[place]) || rest_[place] == ',' ? 1 : 0;
  return rest_[place] == separator_[0] && rest_.substr(place).starts_with(separator_)
             ? separator_.size()
             : 0;
}

bool PrintedList::take_opening() {
  constexpr size_t longest_name = 16;
  if (rest_[0] >= '0' && rest_[0] <= '9') return false;
  const size_t place = rest_.substr(0, longest_name).find_first_of("[({, ");
  if (place == std::string_view::npos || !is_opening(rest_[place]) ||
      (rest_[place] == '{' && !braced_) || (place > 0 && !is_constructor(rest_.substr(0, place)))) {
    return false;
  }
  rest_.remove_prefix(place + 1);
  return true;
}

// A quote that no separator or bracket follows ends no item, so 'Til starts a bare one.
bool PrintedList::take_quoted() {
  const bool bytes = rest_[0] == 'b';
  std::string_view text = rest_.substr(bytes || rest_[0] == 'u' ? 1 : 0);
  if (text.empty() || !is_quote(text[0])) return false;
  const char quote = text[0];
  text.remove_prefix(1);
  unescaped_.clear();
  while (text.size() > 1 && (text[0] != quote || text[1] == quote)) {
    if (text[0] == '\\') {
      take_escape(text, bytes, unescaped_);
    } else {
      unescaped_ += text[0];
      text.remove_prefix(text[0] == quote ? 2 : 1);
    }
  }
  if (!text.starts_with(quote)) return false;
  const size_t end = rest_.size() - text.size() + 1;
  if (end < rest_.size() && separator_at(end) == 0 && !is_gap(rest_[end]) &&
      !is_closing(rest_[end])) {
    return false;
  }
  rest_.remove_prefix(end);
  item_ = unescaped_;
  return true;
}

// Brackets within it, as in Heat (1995) or a dict, are part of it.
void PrintedList::take_bare() {
  size_t end = 0;
  for (size_t depth = 0; end < rest_.size(); ++end) {
    if (depth == 0 && (is_closing(rest_[end]) || separator_at(end) > 0)) break;
    if (is_opening(rest_[end])) ++depth;
    if (is_closing(rest_[end])) --depth;
  }
  item_ = rest_.substr(0, end);
  while (is_gap(item_.back())) item_.remove_suffix(1);
  rest_.remove_prefix(end);
}

}  // namespace embertide
