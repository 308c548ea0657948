// What the engine makes of single columns, for inferring a schema.

#include <nanobind/stl/pair.h>

#include "arrow.h"
#include "embertide/base/function_ref.h"
#include "embertide/base/mapped_file.h"
#include "embertide/data/cells.h"
#include "embertide/data/decode.h"
#include "embertide/data/event_log.h"

namespace embertide {
namespace {

// Arrays, each with its rules.
using Chunks = std::vector<std::pair<nb::object, TextRules>>;

// Calls `read` for each chunk. It lets go of the GIL once, since getting it back may take long.
void read_cells(const Chunks& chunks, const std::string& separator, const Notation& notation,
                FunctionRef<void(const CellRange&)> read) {
  std::vector<ArrowData> arrays(chunks.size());
  for (size_t i = 0; i < chunks.size(); ++i) import_arrow(chunks[i].first, arrays[i]);
  const nb::gil_scoped_release release;
  for (size_t i = 0; i < chunks.size(); ++i) {
    const auto rows = static_cast<size_t>(arrays[i].array.length);
    Faults faults(rows);
    read(
        {{arrays[i].schema, arrays[i].array}, rows, chunks[i].second, separator, faults, notation});
  }
}

// The values of all chunks, and how many each row has.
template <typename Value>
class Joined {
 public:
  explicit Joined(const Chunks& chunks) {
    size_t rows = 0;
    for (const auto& chunk : chunks) rows += nb::len(chunk.first);
    values_.reserve(rows);
    lengths_.reserve(rows);
  }

  template <typename Offset>
  void add(const Buffer<Value>& values, const Buffer<Offset>& offsets) {
    values_.append(values);
    std::transform(offsets.begin() + 1, offsets.end(), offsets.begin(),
                   lengths_.extend(offsets.size() - 1),
                   [](Offset end, Offset start) { return static_cast<int32_t>(end - start); });
  }

  auto take() { return std::pair(to_numpy(std::move(values_)), to_numpy(std::move(lengths_))); }

 private:
  Buffer<Value> values_;
  Buffer<int32_t> lengths_;
};

auto column_numbers(const Chunks& chunks, const std::string& separator, bool printed) {
  Joined<double> all(chunks);
  NumberLists lists;
  read_cells(chunks, separator, {.printed = printed}, [&](const CellRange& cells) {
    read_number_lists(cells, lists);
    all.add(lists.values, lists.offsets);
  });
  return all.take();
}

auto column_keys(const Chunks& chunks, const std::string& separator, bool printed, bool by_value) {
  Joined<Key> all(chunks);
  IdColumn ids;
  const Notation notation = {.printed = printed, .exponents = true};
  read_cells(chunks, separator, notation, [&](const CellRange& cells) {
    read_ids(cells, by_value, nullptr, ids);
    ids.ensure_offsets();
    all.add(ids.keys, ids.offsets);
  });
  return all.take();
}

// The cells of an array of text or bytes, without the nulls.
std::vector<nb::str> column_texts(nb::handle array) {
  ArrowData data;
  import_arrow(array, data);
  const Column column(data.schema, data.array);
  std::vector<nb::str> texts;
  column.visit([&](const auto& cell) {
    if constexpr (is_text<decltype(cell(0))>) {
      for (size_t row = 0; row < static_cast<size_t>(data.array.length); ++row) {
        if (!column.is_null(row)) texts.push_back(lenient_text(cell(row)));
      }
    }
  });
  return texts;
}

auto column_times(nb::handle array, const TextRules& rules, bool counts,
                  const std::string& format) {
  Buffer<double> seconds;
  read_cells({{nb::borrow(array), rules}}, "", {.time_format = format},
             [&](const CellRange& cells) {
               seconds.resize(cells.rows);
               read_times(cells, counts, seconds);
             });
  return to_numpy(std::move(seconds));
}

// By the first label of a schema.
auto column_labels(nb::handle array, const TextRules& rules, const std::string& schema) {
  const LabelFeature label = Schema(Json::parse(schema), Targets::labels).labels.at(0);
  Buffer<double> labels;
  read_cells({{nb::borrow(array), rules}}, "", {}, [&](const CellRange& cells) {
    labels.resize(cells.rows);
    read_labels(cells, label, labels);
    for (size_t row = 0; row < cells.rows && cells.faults.any(); ++row) {
      if (cells.faults.has(row)) labels[row] = std::numeric_limits<double>::quiet_NaN();
    }
  });
  return to_numpy(std::move(labels));
}

auto logged_items(const Vector<const uint8_t>& log, const Vector<const Key>& users,
                  const Vector<const double>& times, size_t length, bool unmap) {
  const std::span events(reinterpret_cast<const LoggedEvent*>(log.data()),
                         log.size() / sizeof(LoggedEvent));
  ItemLists lists = without_gil(
      [&] { return items_before(events, span_of(users), span_of(times), length, unmap); });
  return std::pair(to_numpy(std::move(lists.offsets)), to_numpy(std::move(lists.items)));
}

}  // namespace

void bind_cells(nb::module_& module) {
  nb::enum_<DecimalMark>(module, "DecimalMark")
      .value("unknown", DecimalMark::unknown)
      .value("point", DecimalMark::point)
      .value("comma", DecimalMark::comma);
  nb::class_<TextRules>(module, "TextRules")
      .def(nb::init<bool, DecimalMark>(), nb::arg("delimited"), nb::arg("mark"))
      .def_ro("delimited", &TextRules::delimited)
      .def_ro("mark", &TextRules::mark);
  module.def("number_of_text",
             [](const std::string& text, DecimalMark mark) { return number_of_text(text, mark); });
  module.def("class_of_text", [](const std::string& text) { return class_of_text(text); });
  module.def("column_numbers", &column_numbers);
  module.def("column_keys", &column_keys);
  module.def("items_before", &logged_items);
  module.def("unmap_pages", [](const Vector<const uint8_t>& mapped) {
    without_gil([&] { unmap_pages(std::as_bytes(span_of(mapped))); });
  });
  module.def("column_texts", &column_texts);
  module.def("column_labels", &column_labels);
  module.def("column_times", &column_times, nb::arg("array"), nb::arg("rules"), nb::arg("counts"),
             nb::arg("format") = "");
}

}  // namespace embertide
