#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include "arrow.h"
#include "embertide/data/parsers/delimited.h"
#include "embertide/data/parsers/libsvm.h"
#include "embertide/data/parsers/packed.h"
#include "embertide/data/parsers/quotes.h"
#include "embertide/data/parsers/tfrecord.h"

namespace embertide {
namespace {

using Bytes = Vector<const uint8_t>;
using Names = std::optional<std::vector<std::string>>;

// A record batch, which can be taken once.
struct Parsed {
  ArrowData batch;
  std::vector<BadRow> bad_rows;
  std::vector<std::string> other_columns;
};

template <void (*parse)(std::string_view, TableBuilder&)>
std::shared_ptr<Parsed> parse_block(const Bytes& bytes, const Names& wanted) {
  const nb::gil_scoped_release release;
  TableBuilder table(wanted);
  parse(view_of(bytes), table);
  auto parsed = std::make_shared<Parsed>();
  table.finish(parsed->batch);
  parsed->bad_rows = table.bad_rows();
  parsed->other_columns = table.other_columns();
  return parsed;
}

auto bad_rows_of(const Parsed& parsed) {
  std::vector<std::tuple<size_t, nb::str>> rows;
  rows.reserve(parsed.bad_rows.size());
  for (const BadRow& bad : parsed.bad_rows) rows.emplace_back(bad.row, lenient_text(bad.cause));
  return rows;
}

auto other_columns_of(const Parsed& parsed) {
  std::vector<nb::str> names;
  names.reserve(parsed.other_columns.size());
  for (const std::string& name : parsed.other_columns) names.push_back(lenient_text(name));
  return names;
}

std::string python_lower(std::string_view text) {
  const nb::gil_scoped_acquire gil;
  return nb::cast<std::string>(lenient_text(text).attr("strip")().attr("lower")());
}

void bind_delimited(nb::module_& module) {
  nb::class_<DelimitedRows>(module, "DelimitedRows")
      .def(
          "__arrow_c_array__",
          [](DelimitedRows& self, nb::handle /*requested*/) -> nb::object {
            return export_arrow(self.batch);
          },
          nb::arg("requested_schema").none() = nb::none())
      .def_prop_ro("ragged",
                   [](const DelimitedRows& self) {
                     std::vector<std::tuple<size_t, size_t, nb::str>> rows;
                     rows.reserve(self.ragged.size());
                     for (const RaggedRow& each : self.ragged) {
                       rows.emplace_back(each.row, each.cells, lenient_text(each.text));
                     }
                     return rows;
                   })
      .def_ro("had_empty_rows", &DelimitedRows::had_empty_rows)
      .def_ro("had_header", &DelimitedRows::had_header)
      .def_ro("ended_at_other_header", &DelimitedRows::ended_at_other_header);
  nb::class_<DelimitedParser>(module, "DelimitedParser")
      .def(
          "__init__",
          [](DelimitedParser* self, char separator, bool quotes, bool drops_empty_rows,
             std::vector<std::string> names, std::vector<size_t> wanted,
             std::vector<std::string> header) {
            new (self) DelimitedParser({separator, quotes, drops_empty_rows, std::move(names),
                                        std::move(wanted), std::move(header), &python_lower});
          },
          nb::arg("separator"), nb::arg("quotes"), nb::arg("drops_empty_rows"), nb::arg("names"),
          nb::arg("wanted"), nb::arg("header"))
      .def("parse", [](const DelimitedParser& self, const nb::bytes& text) {
        const std::string_view view = view_of(text);
        auto rows = std::make_shared<DelimitedRows>();
        without_gil([&] { self.parse(view, *rows); });
        return rows;
      });
}

void bind_packed(nb::module_& module) {
  nb::class_<PackedParser>(module, "PackedParser")
      .def(
          "__init__",
          [](PackedParser* self, size_t labels, size_t dense, std::vector<size_t> slots,
             size_t key_bytes, bool float_labels, bool float_dense, bool summed) {
            new (self) PackedParser(
                {labels, dense, std::move(slots), key_bytes, float_labels, float_dense, summed});
          },
          nb::arg("labels"), nb::arg("dense"), nb::arg("slots"), nb::arg("key_bytes"),
          nb::arg("float_labels"), nb::arg("float_dense"), nb::arg("summed"))
      .def("frame",
           [](const PackedParser& self, const Bytes& bytes, size_t most) {
             const RecordRun run = without_gil([&] { return self.frame(view_of(bytes), most); });
             return std::tuple(run.records, run.bytes, run.damage);
           })
      .def("parse",
           [](const PackedParser& self, const Bytes& bytes, const std::vector<std::string>& names) {
             auto parsed = std::make_shared<Parsed>();
             parsed->bad_rows =
                 without_gil([&] { return self.parse(view_of(bytes), names, parsed->batch); });
             return parsed;
           });
}

}  // namespace

void bind_parsers(nb::module_& module) {
  bind_delimited(module);
  nb::class_<Parsed>(module, "Parsed")
      .def(
          "__arrow_c_array__",
          [](Parsed& self, nb::handle /*requested*/) -> nb::object {
            return export_arrow(self.batch);
          },
          nb::arg("requested_schema").none() = nb::none())
      .def_prop_ro("bad_rows", &bad_rows_of)
      .def_prop_ro("other_columns", &other_columns_of);
  bind_packed(module);
  module.def("frame_records", [](const Bytes& bytes, size_t most) {
    const RecordRun run = without_gil([&] { return frame_records(view_of(bytes), most); });
    return std::tuple(run.records, run.bytes, run.damage);
  });
  module.def("whole_rows", [](const Bytes& lines, char separator, size_t width, size_t longest) {
    WholeRows rows =
        without_gil([&] { return whole_rows(view_of(lines), separator, width, longest); });
    return std::pair(rows.bytes, std::move(rows.strays));
  });
  module.def("parse_records", &parse_block<parse_records>, nb::arg("data"),
             nb::arg("wanted").none());
  module.def("parse_libsvm", &parse_block<parse_libsvm>, nb::arg("data"), nb::arg("wanted").none());
}

}  // namespace embertide
