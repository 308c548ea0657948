#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "embertide/base/buffer.h"
#include "embertide/data/column.h"

namespace embertide {

// Presents a caller's own values as a Column. Its buffers are reused from request to request.
class ColumnBuilder {
 public:
  // Each starts a column of `count` values, all present. `format` is Arrow's, for a number.
  void borrow(const char* format, const void* values, size_t count) {
    format_ = format;
    borrowed_ = values;
    count_ = count;
    present_.clear();
    lists_.clear();
  }
  // The caller fills what this returns, with numbers of 8 bytes.
  void* own(const char* format, size_t count) {
    borrow(format, nullptr, count);
    words_.resize(count);
    return words_.data();
  }
  // The caller then calls add_text() for each value.
  void start_text(size_t count);

  void add_text(std::string_view text);
  void set_missing(size_t value);
  // Makes the values the items of lists. The caller fills the `rows` + 1 offsets.
  int64_t* make_lists(size_t rows);

  // It lasts until the builder is used again, or moved.
  Column column();
  size_t bytes() const { return (words_.capacity() + lists_.capacity()) * 8 + text_.capacity(); }

 private:
  const char* format_ = "n";
  const void* borrowed_ = nullptr;
  size_t count_ = 0;
  Buffer<int64_t> words_;  // numbers, or where texts start
  Buffer<char> text_;
  Buffer<uint8_t> present_;
  Buffer<int64_t> lists_;

  std::array<const void*, 3> buffers_{};
  std::array<const void*, 2> list_buffers_{};
  std::array<ArrowSchema, 2> schemas_{};  // the values', and the lists'
  std::array<ArrowArray, 2> arrays_{};
  ArrowSchema* item_schema_ = nullptr;
  ArrowArray* item_array_ = nullptr;
};

// Borrows the builders that the calling thread keeps, so that a small request allocates none.
class SpareBuilders {
 public:
  explicit SpareBuilders(size_t count);
  SpareBuilders(const SpareBuilders&) = delete;
  SpareBuilders& operator=(const SpareBuilders&) = delete;
  ~SpareBuilders();

  ColumnBuilder& operator[](size_t index) { return builders_[index]; }

 private:
  std::vector<ColumnBuilder> builders_;
};

}  // namespace embertide
