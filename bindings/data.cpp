#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include "embertide/base/prefetcher.h"
#include "embertide/data/batch_reader.h"
#include "embertide/data/decode.h"
#include "python_source.h"

namespace embertide {
namespace {

using Reader = Prefetcher<Batch>;
using Bags = std::pair<Numpy<Key>, std::optional<Numpy<uint32_t>>>;
using Arrays = std::tuple<Numpy<float>, Numpy<float>, std::vector<Bags>>;

Bags to_bags(IdColumn column) {
  Bags bags = {to_numpy(std::move(column.keys)), std::nullopt};
  if (!column.offsets.empty()) bags.second = to_numpy(std::move(column.offsets));
  return bags;
}

std::optional<Arrays> next_arrays(Reader& reader, double seconds) {
  Batch* batch = without_gil([&] { return reader.next(seconds); });
  if (batch == nullptr) return std::nullopt;
  std::vector<Bags> ids;
  ids.reserve(batch->ids.size());
  for (IdColumn& column : batch->ids) ids.push_back(to_bags(std::move(column)));
  return Arrays(to_numpy(std::move(batch->labels), {batch->rows, batch->label_count}),
                to_numpy(std::move(batch->dense), {batch->rows, batch->dense_count}),
                std::move(ids));
}

std::shared_ptr<Source> make_source(
    const std::vector<std::tuple<std::string, std::optional<size_t>, bool>>& splits,
    nb::object open) {
  std::vector<SplitInfo> infos;
  infos.reserve(splits.size());
  for (const auto& [name, rows, delimited] : splits) infos.push_back({name, rows, delimited});
  return std::make_shared<PythonSource>(std::move(infos), std::move(open));
}

void start_reader(Reader* self, const std::shared_ptr<Source>& source, const std::string& schema,
                  const ReadOrder& order) {
  auto batches = std::make_shared<BatchReader>(source, Schema(Json::parse(schema)), order);
  new (self) Reader(2, [batches](Batch& batch, const std::atomic<bool>& cancelled) {
    return batches->next(batch, cancelled);
  });
}

void bind_columns(nb::module_& module) {
  module.def("column_numbers", [](nb::handle array) {
    ArrowData data;
    import_arrow(array, data);
    Buffer<double> numbers(static_cast<size_t>(data.array.length));
    without_gil([&] { probe_numbers({data.schema, data.array}, numbers); });
    return to_numpy(std::move(numbers));
  });
  module.def("column_keys", [](nb::handle array, bool delimited) {
    ArrowData data;
    import_arrow(array, data);
    IdColumn ids;
    const auto rows = static_cast<size_t>(data.array.length);
    without_gil([&] { decode_ids({data.schema, data.array}, 0, rows, delimited, ids); });
    return to_bags(std::move(ids));
  });
}

}  // namespace

void bind_data(nb::module_& module) {
  bind_columns(module);
  nb::class_<Source>(module, "Source").def_static("of", &make_source);
  nb::class_<ReadOrder>(module, "ReadOrder")
      .def(nb::init<size_t, size_t, uint64_t, uint64_t, bool, uint64_t>(), nb::arg("batch_size"),
           nb::arg("window"), nb::arg("seed"), nb::arg("epoch"), nb::arg("drop_remainder"),
           nb::arg("first_batch") = 0);
  // Its thread needs the GIL to end, so the front closes a reader before it lets go of it.
  nb::class_<Reader>(module, "Reader", nb::is_weak_referenceable())
      .def("__init__", &start_reader)
      .def("next", &next_arrays)
      .def_prop_ro("finished", &Reader::finished)
      .def("close", &Reader::close, WithoutGil());
}

}  // namespace embertide
