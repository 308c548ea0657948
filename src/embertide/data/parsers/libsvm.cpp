#include "embertide/data/parsers/libsvm.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <utility>

#include "embertide/data/cells.h"

namespace embertide {
namespace {

constexpr size_t absent = std::string_view::npos;

template <typename IsEnd>
std::string_view take_until(std::string_view& text, const IsEnd& is_end) {
  const std::string_view front(text.begin(), std::ranges::find_if(text, is_end));
  text.remove_prefix(std::min(front.size() + 1, text.size()));
  return front;
}

float number_of(std::string_view text, std::string_view token) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() ||
      std::abs(value) > std::numeric_limits<float>::max()) {
    invalid(in_quotes(token), text.size() + 1 < token.size() ? " does not end in" : " is not",
            " a finite number");
  }
  return static_cast<float>(value);
}

class LineParser {
 public:
  explicit LineParser(TableBuilder& out) : out_(out) {}

  void parse(std::string_view line) {
    for (bool first = true; !line.empty();) {
      const std::string_view token = take_until(line, [](char c) { return c == ' ' || c == '\t'; });
      if (token.empty()) continue;
      if (std::exchange(first, false) && token.find(':') == absent) {
        add("label", false, number_of(token, token));
      } else {
        add_feature(token);
      }
    }
  }

 private:
  template <typename Value>
  void add(std::string_view name, bool list, Value value) {
    TableBuilder::Column& column = out_.column(name);
    if (!column.wanted) return;
    column.always_list = list;
    if (column.values.rows() <= out_.row()) column.values.begin(out_.row());
    column.values.add(value);
  }

  void add_feature(std::string_view token) {
    const size_t first = token.find(':');
    const size_t last = token.rfind(':');
    const size_t id_start = first == last ? 0 : first + 1;
    if (first == absent || first == 0 || id_start == last || token.find(':', id_start) != last) {
      invalid(in_quotes(token), " is neither id:value nor field:id:value");
    }
    const std::string_view id = token.substr(id_start, last - id_start);
    if (first == last && id == "qid") {
      add("qid", false, static_cast<int64_t>(key_of_text(token.substr(last + 1))));
      return;
    }
    name_.clear();
    if (first != last) name_.append("field").append(token.substr(0, first)).push_back('.');
    const size_t prefix = name_.size();
    add(name_.append("ids"), true, static_cast<int64_t>(key_of_text(id)));
    add(name_.replace(prefix, absent, "values"), true, number_of(token.substr(last + 1), token));
  }

  TableBuilder& out_;
  std::string name_;
};

}  // namespace

void parse_libsvm(std::string_view text, TableBuilder& out) {
  if (text.size() > TableBuilder::max_input_bytes) invalid("too much text to parse at once");
  LineParser parser(out);
  while (!text.empty()) {
    std::string_view line = take_until(text, [](char c) { return c == '\n' || c == '\r'; });
    line = trimmed(line.substr(0, line.find('#')));
    if (line.empty()) continue;
    try {
      parser.parse(line);
      out.keep_row();
    } catch (const Error& error) {
      out.drop_row(error.what());
    }
  }
}

}  // namespace embertide
