#pragma once

#include <algorithm>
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
    if (rows_ != row || starts.size() != row) cut_or_pad(row);
    push(starts, static_cast<int32_t>(size_));
    ++rows_;
  }
  size_t rows() const { return rows_; }
  // Leaves exactly this many rows, begun, and each with its start.
  void cut_or_pad(size_t rows);

  void add(int64_t value) { add_number(Kind::integers, integers, value); }
  void add(float value) { add_number(Kind::floats, floats, value); }
  void add(std::string_view value) {
    if (kind != Kind::text) turn_to_text();
    append_text(value);
    ++size_;
  }
  // The same as begin() and one add(), but the row's start is left to be written later.
  [[gnu::always_inline]] void add_alone(size_t row, int64_t value) {
    add_alone(row, Kind::integers, integers, value);
  }
  [[gnu::always_inline]] void add_alone(size_t row, float value) {
    add_alone(row, Kind::floats, floats, value);
  }

  Kind kind = Kind::none;
  std::vector<int32_t> starts;  // of each row's values
  // Both may have room to spare at their end.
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
  [[gnu::always_inline]] void add_alone(size_t row, Kind its_kind, std::vector<Number>& values,
                                        Number value) {
    if (row == rows_ && kind == its_kind && size_ < values.size()) [[likely]] {
      values[size_++] = value;
      ++rows_;
    } else {
      begin_with(row, value);
    }
  }
  template <typename Number>
  [[gnu::noinline]] void begin_with(size_t row, Number value) {
    begin(row);
    add(value);
  }

  template <typename Number>
  void add_number(Kind its_kind, std::vector<Number>& values, Number value) {
    if (kind == its_kind && size_ < values.size()) [[likely]] {
      values[size_] = value;
    } else {
      add_without_room(its_kind, values, value);
    }
    ++size_;
  }
  template <typename Number>
  [[gnu::noinline]] void add_without_room(Kind its_kind, std::vector<Number>& values,
                                          Number value) {
    if (kind == Kind::none || kind == its_kind) {
      kind = its_kind;
      values.resize(std::max(2 * size_ + 16, starts.capacity()));
      values[size_] = value;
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

  size_t rows_ = 0;
  size_t size_ = 0;
};

}  // namespace embertide
