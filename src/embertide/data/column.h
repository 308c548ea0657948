#pragma once

#include <arrow/c/abi.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "embertide/base/error.h"
#include "embertide/data/times.h"

namespace embertide {

// Owns an array and its type, as they cross Arrow's C data interface.
struct ArrowData {
  ArrowData() = default;
  ArrowData(const ArrowData&) = delete;
  ArrowData& operator=(const ArrowData&) = delete;
  ~ArrowData() { reset(); }

  void reset() {
    if (array.release != nullptr) array.release(&array);
    if (schema.release != nullptr) schema.release(&schema);
  }

  ArrowSchema schema{};
  ArrowArray array{};
};

// Stands for the cells of a column of Arrow's null type.
struct NoValue {};

// A borrowed Arrow array of booleans, integers, floats, times, text or bytes, or of lists of those.
class Column {
 public:
  Column(const ArrowSchema& schema, const ArrowArray& array, size_t skip = 0)
      : schema_(&schema), array_(&array), offset_(static_cast<size_t>(array.offset) + skip) {}

  // Column `index` of a record batch.
  static Column of_batch(const ArrowData& batch, size_t index) {
    return {*batch.schema.children[index], *batch.array.children[index],
            static_cast<size_t>(batch.array.offset)};
  }

  // Without its first rows.
  Column from(size_t row) const {
    Column rest = *this;
    rest.offset_ += row;
    return rest;
  }

  bool may_have_nulls() const { return code() == 'n' || validity() != nullptr; }
  bool is_null(size_t row) const {
    return validity() != nullptr ? !bit(validity(), row) : code() == 'n';
  }

  // The values, if they are all present and are 64-bit integers, or else null.
  const uint64_t* words() const {
    const bool fit = (code() == 'l' || code() == 'L') && schema_->dictionary == nullptr;
    return fit && !may_have_nulls() ? values<uint64_t>() : nullptr;
  }

  // Text or bytes with 32-bit offsets and no nulls. `starts` is null for any other column.
  struct Texts {
    const int32_t* starts = nullptr;
    const char* bytes = nullptr;
  };
  Texts texts() const {
    const bool fit = (code() == 'u' || code() == 'z') && !may_have_nulls();
    return fit ? Texts{values<int32_t>(), buffer<char>(2)} : Texts{};
  }

  bool is_list() const { return code() == '+' && (format() == "+l" || format() == "+L"); }
  Column items() const { return {*schema_->children[0], *array_->children[0]}; }
  // Where a list's items, or a text's bytes, start. `row` may be one past the end.
  size_t start(size_t row, bool large) const {
    return static_cast<size_t>(large ? values<int64_t>()[row] : values<int32_t>()[row]);
  }
  size_t list_start(size_t row) const { return start(row, schema_->format[1] == 'L'); }

  // Calls `body` with a function from a row that is not null to its value.
  template <typename Body>
  void visit(const Body& body) const {
    if (code() == 't') {
      visit_times(body);
      return;
    }
    if (schema_->dictionary != nullptr) unsupported();
    const auto number = [&]<typename T>(T) {
      body([data = values<T>()](size_t row) { return data[row]; });
    };
    switch (code()) {
        // clang-format off
      case 'n': return body([](size_t) { return NoValue{}; });
      case 'b': return body([this](size_t row) { return bit(buffer<uint8_t>(1), row) ? 1 : 0; });
      case 'c': return number(int8_t{});
      case 'C': return number(uint8_t{});
      case 's': return number(int16_t{});
      case 'S': return number(uint16_t{});
      case 'i': return number(int32_t{});
      case 'I': return number(uint32_t{});
      case 'l': return number(int64_t{});
      case 'L': return number(uint64_t{});
      case 'f': return number(float{});
      case 'g': return number(double{});
      case 'u': case 'z': return body([this](size_t row) { return text(row, false); });
      case 'U': case 'Z': return body([this](size_t row) { return text(row, true); });
      default: unsupported();
        // clang-format on
    }
  }

 private:
  template <typename Body>
  void visit_times(const Body& body) const {
    const bool days = format() == "tdD";
    if (!days && !format().starts_with("ts") && format() != "tdm") unsupported();
    const char unit = format()[2];
    const int64_t ticks = unit == 'n'   ? 1'000'000'000
                          : unit == 'u' ? 1'000'000
                          : unit == 'm' ? 1000
                                        : 1;
    body([=, this](size_t row) {
      return days ? Moment{int64_t{values<int32_t>()[row]} * 86400}
                  : Moment::of_ticks(values<int64_t>()[row], ticks);
    });
  }

  // Every format of more than one letter starts with 't', '+', 'd', 'v' or 'w'.
  char code() const { return schema_->format[0]; }
  std::string_view format() const { return schema_->format; }
  template <typename T>
  const T* buffer(size_t index) const {
    return static_cast<const T*>(array_->buffers[index]);
  }
  template <typename T>
  const T* values() const {
    return buffer<T>(1) + offset_;
  }
  const uint8_t* validity() const {
    return array_->null_count != 0 && array_->n_buffers > 0 ? buffer<uint8_t>(0) : nullptr;
  }
  bool bit(const uint8_t* bits, size_t row) const {
    return (bits[(offset_ + row) / 8] >> (offset_ + row) % 8 & 1) != 0;
  }
  std::string_view text(size_t row, bool large) const {
    return {buffer<char>(2) + start(row, large), start(row + 1, large) - start(row, large)};
  }
  [[noreturn]] void unsupported() const {
    invalid("column ", in_quotes(schema_->name != nullptr ? schema_->name : ""),
            " has Arrow format ", in_quotes(format()), ", which cannot be read");
  }

  const ArrowSchema* schema_;
  const ArrowArray* array_;
  size_t offset_;
};

// A shared column has one row, which stands for every row.
struct RawColumn {
  Column column;
  bool shared = false;
};

}  // namespace embertide
