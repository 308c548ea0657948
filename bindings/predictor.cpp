#include "embertide/serve/predictor.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/typing.h>

#include "arrow.h"
#include "attachments.h"
#include "parameters.h"
#include "plain_request.h"

namespace embertide {
namespace {

// For each column: an Arrow array, and whether it is shared.
using ArrowColumns = std::vector<std::pair<nb::object, bool>>;

using ColumnNames = nb::typed<nb::tuple, nb::str, nb::ellipsis>;
using Values = nb::typed<nb::dict, nb::str, nb::any>;

class ArrowRequest {
 public:
  ArrowRequest(const Predictor& predictor, const ArrowColumns& given, size_t rows) {
    if (given.size() != predictor.columns().size()) invalid("the request has other columns");
    for (const auto& [array, shared] : given) {
      import_arrow(array, held_.emplace_back());
      if (static_cast<size_t>(held_.back().array.length) != (shared ? 1 : rows)) {
        invalid("the request's columns differ in length");
      }
      columns.push_back({{held_.back().schema, held_.back().array}, shared});
    }
  }

  std::vector<RawColumn> columns;

 private:
  std::deque<ArrowData> held_;
};

Numpy<float> scores_of(Predictor& predictor, std::span<const RawColumn> request, size_t rows,
                       size_t output) {
  const size_t width = predictor.width(output);
  Buffer<float> scores(rows * width);
  without_gil([&] { predictor.predict(request, rows, scores.data(), output); });
  if (width == 1) return to_numpy(std::move(scores));
  return to_numpy(std::move(scores), {rows, width});
}

// `names` has the predictor's columns, and `holds_lists` a byte for each.
std::optional<Numpy<float>> predict_plain(Predictor& predictor, const ColumnNames& names,
                                          const nb::bytes& holds_lists, const Values& rows,
                                          const Values& shared, size_t output) {
  const size_t count = predictor.columns().size();
  if (names.size() != count || holds_lists.size() != count) invalid("these are other columns");
  const auto find = [](const Values& values, PyObject* name) {
    PyObject* value = !values.empty() ? PyDict_GetItemWithError(values.ptr(), name) : nullptr;
    if (value == nullptr && !values.empty()) PyErr_Clear();
    return value;
  };
  const char* lists = holds_lists.c_str();
  PlainRequest request(count);
  for (size_t i = 0; i < count; ++i) {
    PyObject* name = PyTuple_GetItem(names.ptr(), static_cast<Py_ssize_t>(i));
    PyObject* own = find(rows, name);
    PyObject* common = find(shared, name);
    if ((own == nullptr) == (common == nullptr) ||
        !request.add(own != nullptr ? own : common, own == nullptr, lists[i] != 0)) {
      return std::nullopt;
    }
  }
  return scores_of(predictor, request.columns(), request.rows(), output);
}

Numpy<float> predict_arrow(Predictor& predictor, const ArrowColumns& given, size_t rows,
                           size_t output) {
  return scores_of(predictor, ArrowRequest(predictor, given, rows).columns, rows, output);
}

// Each input's values, and each ragged feature's offsets.
auto network_inputs(Predictor& predictor, const ArrowColumns& given, size_t rows) {
  std::pair<NamedArrays, std::map<std::string, std::vector<uint32_t>>> found;
  const std::vector<Node>& nodes = predictor.structure().graph().nodes();
  predictor.with_inputs(
      ArrowRequest(predictor, given, rows).columns, rows, [&](const Workspace& space) {
        for (size_t node = 0; !nodes[node].layer; ++node) {
          const Matrix value = space.tensors().value(node);
          Buffer<float> copy(value.rows * value.cols);
          kernels().dense.copy(value, packed_matrix(copy.data(), value.rows, value.cols), false);
          found.first.emplace(nodes[node].name,
                              to_numpy(std::move(copy), {value.rows, value.cols}));
        }
        for (const auto& [name, offsets] : space.extents().ragged) {
          found.second[name].assign(offsets.begin(), offsets.end());
        }
      });
  return found;
}

}  // namespace

void bind_predictor(nb::module_& module) {
  nb::class_<Predictor> predictor(module, "Predictor");
  def_attachments(predictor, [](Predictor& self) { return self.model()->attachments(); });
  predictor.def(nb::init<std::string, size_t>(), WithoutGil())
      .def("twin", [](Predictor& self) { return std::make_shared<Predictor>(self); })
      .def(
          "check", [](Predictor& self) { self.model()->check(); }, WithoutGil())
      .def("revision", [](Predictor& self) { return self.model()->revision().id; })
      .def("definition", [](Predictor& self) { return self.structure().definition().dump(); })
      .def("outputs", [](Predictor& self) { return output_dims(self.structure().graph()); })
      .def("columns", &Predictor::columns)
      .def_prop_ro("threads", &Predictor::threads)
      .def("steps", [](Predictor& self) { return self.model()->revision().steps; })
      .def("record", [](Predictor& self) { return self.model()->record().dump(); })
      .def_ro_static("counted_rows", &Predictor::counted_rows)
      .def("take_known", [](Predictor& self) { return self.known().take(); })
      .def("take_watched", [](Predictor& self) { return self.watched().take(); })
      .def("apply", &Predictor::apply, WithoutGil())
      .def(
          "save", [](Predictor& self, const std::string& folder) { self.model()->save(folder); },
          WithoutGil())
      .def("predict_plain", &predict_plain)
      .def("predict_arrow", &predict_arrow)
      .def("network_inputs", &network_inputs);
}

}  // namespace embertide
