#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace embertide {

// Collects a column of lists, laid out as Arrow has them. Rows that are never begun are empty.
// A column that is given values of two kinds turns to text, which loses none of them.
class ListBuilder {
 public:
  enum class Kind : uint8_t { none, integers, floats, text };

  // Rows are begun in order. Beginning one again empties it.
  void begin(size_t row) {
    if (starts.size() != row) cut_or_pad(row);
    push(starts, static_cast<int32_t>(size_));
  }
  // Leaves exactly this many rows, begun.
  void cut_or_pad(size_t rows);

  void add(int64_t value) { add_number(Kind::integers, integers, value); }
  void add(float value) { add_number(Kind::floats, floats, value); }
  void add(std::string_view value) {
    if (kind != Kind::text) turn_to_text();
    append_text(value);
    ++size_;
  }

  Kind kind = Kind::none;
  std::vector<int32_t> starts;  // of each row's values
  std::vector<int64_t> integers;
  std::vector<float> floats;
  std::vector<int32_t> text_starts;  // one more than there are values
  std::string text;

 private:
  // Growth stays out of line, so that the parsers' loops are short.
  template <typename T>
  static void push(std::vector<T>& values, T value) {
    if (values.size() == values.capacity()) [[unlikely]]
      grow(values);
    if (values.size() == values.capacity()) __builtin_unreachable();
    values.push_back(value);
  }
  template <typename T>
  [[gnu::noinline]] static void grow(std::vector<T>& values) {
    values.reserve(2 * values.size() + 16);
  }

  template <typename Number>
  void add_number(Kind its_kind, std::vector<Number>& values, Number value) {
    if (kind == its_kind) [[likely]] {
      push(values, value);
    } else {
      add_first_number(its_kind, values, value);
    }
    ++size_;
  }
  template <typename Number>
  [[gnu::noinline]] void add_first_number(Kind its_kind, std::vector<Number>& values,
                                          Number value) {
    if (kind == Kind::none) {
      kind = its_kind;
      values.reserve(starts.capacity());
      values.push_back(value);
    } else {
      turn_to_text();
      append_text(text_of(value));
    }
  }
  [[gnu::noinline]] void append_text(std::string_view value) {
    text.append(value);
    push(text_starts, static_cast<int32_t>(text.size()));
  }
  void turn_to_text();
  static std::string text_of(int64_t value);
  static std::string text_of(float value);

  size_t size_ = 0;
};

}  // namespace embertide
