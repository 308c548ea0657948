#pragma once

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "embertide/base/buffer.h"

namespace embertide {

// Where a cell lies in a cutter's copy of the text.
struct CellSpan {
  uint32_t begin;
  uint32_t size;
};

// Cuts delimited text into rows of cells. It works on a copy, in which it takes the quotes away.
class CellCutter {
 public:
  static constexpr size_t padding = 64;  // bytes that may be read after any cell

  CellCutter(std::string_view text, char separator, bool quotes, Buffer<char>& copy)
      : size_(text.size()), separator_(separator), quotes_(quotes) {
    copy.clear();
    copy.reserve(size_ + padding + size_ / 8);  // the next block may be a little longer
    copy.append(text);
    std::fill_n(copy.extend(padding), padding, '\n');
    text_ = copy.data();
    jump(0);
  }

  // Goes past line breaks, and returns whether a row follows.
  bool find_row() {
    for (; next_ < size_ && is_break(text_[next_]); ++next_) take_end();
    return next_ < size_;
  }
  // Where the row begins, or after `cut_row` where it has ended.
  size_t place() const { return next_; }

  // Returns the number of the row's cells, of which it stores as many as fit.
  size_t cut_row(std::span<CellSpan> cells) {
    size_t count = 0;
    for (size_t begin = cut_plain(cells, count);;) {
      const bool quoted = text_[begin] == '"' && quotes_;
      const size_t size = quoted ? unquote(begin) : end_of_cell() - begin;
      if (count < cells.size()) {
        cells[count] = {static_cast<uint32_t>(begin), static_cast<uint32_t>(size)};
      }
      ++count;
      const size_t end = end_of_cell();
      if (text_[end] != separator_) {
        next_ = end;
        return count;
      }
      take_end();
      begin = end + 1;
    }
  }

 private:
  using Letters = char __attribute__((vector_size(16)));

  static uint64_t top_bits(auto bytes) {
#if defined(__SSE2__)
    return static_cast<uint16_t>(_mm_movemask_epi8(__builtin_bit_cast(__m128i, bytes)));
#else
    using Words = uint64_t __attribute__((vector_size(16)));
    const auto packed = [](uint64_t word) { return word * 0x0002040810204081 >> 56; };
    const Words tops = __builtin_bit_cast(Words, bytes) & 0x8080808080808080;
    return packed(tops[0]) | packed(tops[1]) << 8;
#endif
  }
  static bool is_break(char letter) { return letter == '\n' || letter == '\r'; }

  // A bit for each of 64 bytes that is a separator or a line break.
  uint64_t ends_at(size_t first) const {
    uint64_t ends = 0;
    for (size_t i = 0; i < 64; i += sizeof(Letters)) {
      Letters letters;
      std::memcpy(&letters, text_ + first + i, sizeof(letters));
      ends |= top_bits((letters == separator_) | (letters == '\n') | (letters == '\r')) << i;
    }
    return ends;
  }

  // The first separator or line break that has not been taken. The padding has one.
  size_t end_of_cell() {
    while (ends_ == 0) ends_ = ends_at(window_ += 64);
    return window_ + static_cast<size_t>(std::countr_zero(ends_));
  }
  void take_end() {
    end_of_cell();
    ends_ &= ends_ - 1;
  }
  void jump(size_t place) { ends_ = ends_at(window_ = place); }

  // Takes the row's first cells while they have no quotes and a separator ends them, and returns
  // where the next begins. Most cells are such, and this loop keeps its state in registers.
  size_t cut_plain(std::span<CellSpan> cells, size_t& count) {
    const char* text = text_;
    const char separator = separator_;
    size_t begin = next_;
    size_t window = window_;
    uint64_t ends = ends_;
    size_t taken = 0;
    for (; taken < cells.size() && text[begin] != '"'; ++taken) {
      while (ends == 0) ends = ends_at(window += 64);
      const size_t end = window + static_cast<size_t>(std::countr_zero(ends));
      if (text[end] != separator) break;
      cells[taken] = {static_cast<uint32_t>(begin), static_cast<uint32_t>(end - begin)};
      ends &= ends - 1;
      begin = end + 1;
    }
    window_ = window;
    ends_ = ends;
    count = taken;
    return begin;
  }

  // Moves the content of the quoted cell at `begin` there, and returns its size.
  size_t unquote(size_t begin) {
    size_t from = begin + 1;
    size_t to = begin;
    for (; from < size_; ++from) {
      if (text_[from] == '"') {
        ++from;
        if (text_[from] != '"') break;
      }
      text_[to++] = text_[from];
    }
    if (from >= window_ && from - window_ < 64) {
      ends_ &= ~uint64_t{0} << (from - window_);
    } else {
      jump(from);
    }
    for (const size_t end = end_of_cell(); from < end; ++from) text_[to++] = text_[from];
    return to - begin;
  }

  char* text_ = nullptr;
  size_t size_;
  char separator_;
  bool quotes_;
  size_t next_ = 0;
  size_t window_ = 0;  // where the bits of `ends_` begin
  uint64_t ends_ = 0;
};

}  // namespace embertide
