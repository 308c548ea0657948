#pragma once

// What must hold for any input to the parsers. The seeded tests and the fuzzer share it.

#include <cmath>
#include <stdexcept>
#include <string>

#include "embertide/data/cells.h"
#include "embertide/data/decode.h"
#include "embertide/data/parsers/delimited.h"
#include "embertide/data/parsers/libsvm.h"
#include "embertide/data/parsers/packed.h"
#include "embertide/data/parsers/quotes.h"
#include "embertide/data/parsers/tfrecord.h"
#include "embertide/serve/json_request.h"

namespace embertide {

inline std::string framed(std::string_view data) {
  const auto with_crc = [](std::string_view bytes) {
    const uint32_t crc = masked_crc(bytes);
    return std::string(bytes).append(reinterpret_cast<const char*>(&crc), sizeof(crc));
  };
  const uint64_t length = data.size();
  return with_crc({reinterpret_cast<const char*>(&length), sizeof(length)}) + with_crc(data);
}

inline void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

// Reads every value of every column in each way, and returns the rows.
inline size_t read_everything(const ArrowData& batch) {
  const auto rows = static_cast<size_t>(batch.array.length);
  for (size_t index = 0; index < static_cast<size_t>(batch.array.n_children); ++index) {
    require(batch.array.children[index]->length == batch.array.length, "a column has every row");
    Faults faults(rows);
    const CellRange cells = {
        Column::of_batch(batch, index), rows, {}, index % 2 == 0 ? "" : "|", faults};
    NumberLists numbers;
    IdColumn ids;
    std::vector<double> values(rows);
    read_number_lists(cells, numbers);
    read_ids(cells, index % 3 == 0, &numbers, ids);
    require(ids.weights.size() == ids.keys.size(), "each key has a weight");
    require(ids.keys.size() <= numbers.values.size(), "each key has a value");
    read_times(cells, true, values);
    read_labels(cells, {}, values);
  }
  return rows;
}

// With the bad ones.
inline size_t read_everything(TableBuilder& table) {
  ArrowData batch;
  table.finish(batch);
  return read_everything(batch) + table.bad_rows().size();
}

// As Norm, with checksums and without, and as Raw.
inline void check_packed(std::string_view bytes) {
  const std::vector<std::string> names = {"label", "x", "a", "b"};
  for (const PackedLayout& layout :
       {PackedLayout{1, 1, {0, 0}, 4, true, true, true}, PackedLayout{1, 1, {0, 0}, 4},
        PackedLayout{1, 1, {0, 0}, 8}, PackedLayout{1, 1, {1, 3}, 4, false, false}}) {
    const PackedParser parser(layout);
    ArrowData batch;
    const size_t bad = parser.parse(bytes, names, batch).size();
    require(read_everything(batch) + bad == parser.frame(bytes, SIZE_MAX).records,
            "each record is a row");
  }
}

// As a file, and as the data of records between good ones.
inline void check_records(std::string_view bytes) {
  TableBuilder file(std::nullopt);
  parse_records(bytes, file);
  require(read_everything(file) == frame_records(bytes, SIZE_MAX).records, "each record is a row");

  const std::string good = framed("\x0a\x0c\x0a\x0a\x0a\x01g\x12\x05\x1a\x03\x0a\x01\x07");
  TableBuilder between(std::nullopt);
  parse_records(good + framed(bytes) + framed(bytes.substr(bytes.size() / 2)) + good, between);
  require(between.row() >= 2 || bytes.find('g') != std::string_view::npos, "good records survive");
  require(read_everything(between) == 4, "each record is a row");
}

inline void check_delimited(std::string_view text) {
  const DelimitedParser parser({.separator = text.size() % 2 == 0 ? ' ' : ':',
                                .names = {"a", "b"},
                                .wanted = {1, 0},
                                .header = {"1", "0"},
                                .lower = [](std::string_view cell) { return std::string(cell); }});
  DelimitedRows parsed;
  parser.parse(text, parsed);
  const auto rows = static_cast<size_t>(parsed.batch.array.length);
  size_t bytes = 0;
  for (const size_t index : {size_t{0}, size_t{1}}) {
    const Column column = Column::of_batch(parsed.batch, index);
    bytes += column.start(rows, false);
    Faults faults(rows);
    IdColumn ids;
    NumberLists numbers;
    read_ids({column, rows, {.delimited = true}, "", faults}, false, nullptr, ids);
    read_number_lists({column, rows, {.delimited = true}, "", faults}, numbers);
    require(ids.keys.size() == numbers.values.size(), "a cell that is filled has both");
  }
  require(bytes + rows <= text.size(), "each row has its cells and a separator in the text");
}

// Returns whether the text was read as a request.
inline bool check_request(std::string_view text) {
  static const RequestForm form({"a", "b"}, {"b"},
                                {.rows = 20, .values = 20'000, .containers = 99});
  static JsonRequest request;  // which must keep nothing of the last text
  if (!request.read(form, text)) return false;
  require(request.rows() >= 1 && request.rows() <= 20, "the rows are within the limit");
  require(request.columns().size() == 2, "a request has every column");
  for (const auto& [column, shared] : request.columns()) {
    const size_t rows = shared ? 1 : request.rows();
    Faults faults(rows);
    IdColumn ids;
    read_ids({column, rows, {}, "", faults}, false, nullptr, ids);
    require(ids.keys.size() < text.size(), "each key is in the text");
  }
  return true;
}

inline void check_text(std::string_view text) {
  check_delimited(text);
  check_request(text);
  TableBuilder table(std::nullopt);
  parse_libsvm(text, table);
  require(read_everything(table) <= text.size(), "each row has a line");
  for (const size_t longest : {size_t{0}, text.size()}) {
    const WholeRows rows = whole_rows(text, text.size() % 2 == 0 ? ' ' : ':', 3, longest);
    require(rows.bytes == text.size() || longest > 0, "the last rows are whole");
    require(rows.strays.empty() || rows.strays.back().second <= rows.bytes, "a stray is in a row");
  }
  for (const DecimalMark mark : {DecimalMark::unknown, DecimalMark::point, DecimalMark::comma}) {
    require(!std::isinf(number_of_text(text, mark).value_or(0)), "a number is finite");
    key_of_value(text, mark);
  }
  const Moment time = Moment::of_text(text).value_or(Moment{});
  require(time.hour() >= 0 && time.hour() < 24, "an hour is in a day");
}

}  // namespace embertide
