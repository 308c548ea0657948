// What the engine concludes from a sample's decoded columns.

#include <nanobind/stl/pair.h>

#include <numeric>

#include "common.h"
#include "embertide/base/error.h"
#include "embertide/data/sample/leaks.h"
#include "embertide/data/sample/number_roles.h"
#include "embertide/data/sample/scaling.h"
#include "embertide/data/sample/tally.h"

namespace embertide {
namespace {

using Doubles = Vector<const double>;
template <typename Value>
using Decoded = std::pair<Vector<const Value>, Vector<const int32_t>>;

template <typename Value>
Sampled<Value> sampled(const Decoded<Value>& column) {
  const std::span lengths = span_of(column.second);
  if (std::accumulate(lengths.begin(), lengths.end(), size_t{0}) != column.first.size())
    invalid("a column's lengths do not add up to its ", column.first.size(), " values");
  return {span_of(column.first), lengths};
}

template <typename Value>
Numpy<Value> copied(const std::vector<Value>& values) {
  Buffer<Value> buffer;
  buffer.append(values);
  return to_numpy(std::move(buffer));
}

template <typename Value>
auto leak_in(const LeakFinder& finder, const Decoded<Value>& column) {
  return finder.leak_in(sampled(column));
}

template <bool (*test)(std::span<const double>)>
bool holds_for(const Doubles& values) {
  return test(span_of(values));
}

void bind_number_roles(nb::module_& module) {
  module.attr("ROWS_TO_BE_UNIQUE") = rows_to_be_unique;
  nb::class_<NumberSurvey>(module, "NumberSurvey")
      .def_ro("numbers", &NumberSurvey::numbers)
      .def_ro("others", &NumberSurvey::others)
      .def_ro("fractions", &NumberSurvey::fractions)
      .def_ro("lists", &NumberSurvey::lists)
      .def_ro("even", &NumberSurvey::even);
  module.def(
      "survey_numbers", [](const Decoded<double>& column) { return NumberSurvey(sampled(column)); },
      WithoutGil());
  nb::enum_<WholeNumbers>(module, "WholeNumbers")
      .value("ids", WholeNumbers::ids)
      .value("row_numbers", WholeNumbers::row_numbers)
      .value("counts_or_codes", WholeNumbers::counts_or_codes)
      .value("counts", WholeNumbers::counts);
  module.def(
      "judge_whole_numbers",
      [](const Decoded<double>& column, const Doubles& labels) {
        return judge_whole_numbers(sampled(column), span_of(labels));
      },
      WithoutGil());
  module.def("are_row_numbers", &holds_for<are_row_numbers>, WithoutGil());
  module.def("are_an_index", &holds_for<are_an_index>, WithoutGil());
  module.def("seldom_repeat", &holds_for<seldom_repeat>, WithoutGil());
}

}  // namespace

void bind_sample(nb::module_& module) {
  bind_number_roles(module);
  module.def("first_places", [](const Vector<const uint64_t>& values) {
    return copied(without_gil([&] { return Groups(span_of(values)).firsts; }));
  });
  module.def("tally", [](const Doubles& values) {
    const ValueCounts tally = without_gil([&] { return ValueCounts(span_of(values)); });
    return std::pair(copied(tally.distinct), copied(tally.counts));
  });
  nb::class_<LeakFinder>(module, "LeakFinder")
      .def("__init__",
           [](LeakFinder* self, const Doubles& labels) { new (self) LeakFinder(span_of(labels)); })
      .def("leak_in_numbers", &leak_in<double>, WithoutGil())
      .def("leak_in_keys", &leak_in<uint64_t>, WithoutGil());
  nb::class_<Scaling>(module, "Scaling")
      .def_ro("width", &Scaling::width)
      .def_ro("empty", &Scaling::empty)
      .def_ro("log", &Scaling::log)
      .def_ro("missing", &Scaling::missing)
      .def_ro("mean", &Scaling::mean)
      .def_ro("deviation", &Scaling::deviation);
  module.def(
      "find_scaling",
      [](const Decoded<double>& column, std::optional<size_t> width, std::optional<double> missing,
         double least, double most, std::optional<bool> log) {
        return Scaling(sampled(column), {width, missing, least, most, log});
      },
      nb::arg("column"), nb::arg("width").none(), nb::arg("missing").none(), nb::arg("least"),
      nb::arg("most"), nb::arg("log").none(), WithoutGil());
}

}  // namespace embertide
