#include "embertide/data/parsers/quotes.h"

#include <algorithm>

namespace embertide {
namespace {

class QuoteScan {
 public:
  QuoteScan(std::string_view lines, char separator, size_t width)
      : text_(lines),
        separator_(separator),
        newline_(lines.find('\n') == none ? '\r' : '\n'),
        width_(width) {}

  WholeRows run(size_t longest) const {
    WholeRows found = {.bytes = text_.size()};
    size_t row = 0;   // where the row of the last cell of several lines begins
    size_t past = 0;  // and where that cell ends
    size_t line_end = 0;
    for (size_t open = 0; (open = text_.find('"', open)) != none; ++open) {
      if (open > 0 && !ends_cell(text_[open - 1])) continue;
      if (open >= line_end) line_end = end_of_line(open);
      const size_t close = closing(open);
      if (close < line_end) {
        open = close;
        continue;
      }
      if (const size_t line = text_.rfind(newline_, open) + 1; line >= past) row = line;
      if (close == none && text_.size() - open <= longest) {
        found.bytes = row;
        std::erase_if(found.strays, [row](const auto& cell) { return cell.first >= row; });
        break;
      }
      if (close != none && closes_cell(close) && !holds_rows(row, line_end, close)) {
        past = open = close;
        continue;
      }
      const size_t first = open;
      while (open < text_.size() && !ends_cell(text_[open])) ++open;
      found.strays.emplace_back(first, open);
    }
    return found;
  }

 private:
  static constexpr size_t none = std::string_view::npos;

  bool ends_cell(char letter) const {
    return letter == separator_ || letter == '\n' || letter == '\r';
  }

  size_t end_of_line(size_t from) const {
    return std::min(text_.find(newline_, from), text_.size());
  }

  size_t closing(size_t open) const {
    size_t close = text_.find('"', open + 1);
    while (close != none && text_.substr(close + 1).starts_with('"'))
      close = text_.find('"', close + 2);
    return close;
  }

  bool closes_cell(size_t close) const {
    size_t next = close + 1;
    while (next < text_.size() && text_[next] == ' ' && separator_ != ' ') ++next;
    return next == text_.size() || ends_cell(text_[next]);
  }

  size_t cells(std::string_view line) const {
    return static_cast<size_t>(std::ranges::count(line, separator_)) + 1;
  }

  // Prose has commas too, but a space follows them, and one in a line says little.
  bool holds_rows(size_t row, size_t line_end, size_t close) const {
    if (width_ < 2 || separator_ == ' ' || cells(text_.substr(row, line_end - row)) < width_)
      return false;
    const bool in_prose = separator_ == ',' || separator_ == ';';
    const char spaced[] = {separator_, ' ', '\0'};
    size_t lines = 0;
    size_t rows = 0;
    for (size_t start = line_end + 1; start <= close; start = line_end + 1) {
      line_end = end_of_line(start);
      const std::string_view line = text_.substr(start, line_end - start);
      lines += line.empty() || line == "\r" ? 0U : 1U;
      rows += cells(line) == width_ && !(in_prose && line.find(spaced) != none) ? 1U : 0U;
    }
    return 2 * rows > lines && (width_ > 2 || !in_prose || rows > 3);
  }

  std::string_view text_;
  char separator_;
  char newline_;
  size_t width_;
};

}  // namespace

WholeRows whole_rows(std::string_view lines, char separator, size_t width, size_t longest) {
  return QuoteScan(lines, separator, width).run(longest);
}

}  // namespace embertide
