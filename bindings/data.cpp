#include "embertide/base/prefetcher.h"
#include "embertide/base/recycler.h"
#include "embertide/base/thread_pool.h"
#include "embertide/data/batch_reader.h"
#include "embertide/data/head_start.h"
#include "embertide/data/piece_cache.h"
#include "embertide/nn/loss.h"
#include "python_source.h"

namespace embertide {
namespace {

using Reader = Prefetcher<std::shared_ptr<Batch>>;

void start_reader(Reader* self, const std::shared_ptr<Source>& source, const std::string& schema,
                  const ReadOrder& order, Targets targets) {
  auto threads = std::make_shared<ThreadPool>(std::max<size_t>(source->options.threads, 1));
  auto batches = std::make_shared<BatchReader>(source, Schema(Json::parse(schema), targets), order,
                                               threads.get());
  new (self) Reader(
      3, [threads = std::move(threads), batches = std::move(batches), spares = Recycler<Batch>(4)](
             std::shared_ptr<Batch>& batch, const std::atomic<bool>& cancelled) {
        batch = spares.lend();
        return batches->next(*batch, cancelled);
      });
}

std::optional<std::shared_ptr<Batch>> next_batch(Reader& reader, double seconds) {
  std::shared_ptr<Batch>* batch = without_gil([&] { return reader.next(seconds); });
  return batch != nullptr ? std::optional(std::move(*batch)) : std::nullopt;
}

// An array that keeps its batch alive.
template <typename T>
Numpy<T> view(const Batch& batch, Buffer<T>& values, std::initializer_list<size_t> shape) {
  values.reserve(1);
  return Numpy<T>(values.data(), shape, nb::find(batch));
}

template <typename T>
Numpy<T> view(const Batch& batch, Buffer<T>& values) {
  return view(batch, values, {values.size()});
}

void bind_batch(nb::module_& module) {
  nb::class_<Batch>(module, "Batch")
      .def_static("empty",
                  [](const std::string& schema) {
                    auto batch = std::make_shared<Batch>();
                    batch->reset(Schema(Json::parse(schema), Targets::weighted_labels).layout());
                    return batch;
                  })
      .def_ro("rows", &Batch::rows)
      .def("labels",
           [](Batch& self) { return view(self, self.labels, {self.rows, self.layout.labels}); })
      .def("weights", [](Batch& self) { return view(self, self.weights); })
      .def("dense",
           [](Batch& self) { return view(self, self.dense, {self.rows, self.layout.dense}); })
      .def("keys", [](Batch& self, size_t place) { return view(self, self.ids.at(place).keys); })
      .def("id_weights",
           [](Batch& self, size_t place) { return view(self, self.ids.at(place).weights); })
      .def("offsets", [](Batch& self, size_t place) {
        self.ids.at(place).ensure_offsets();
        return view(self, self.ids[place].offsets);
      });
}

void bind_source(nb::module_& module) {
  nb::class_<SplitInfo>(module, "SplitInfo")
      .def(nb::init<std::string, std::string, std::optional<size_t>, TextRules, bool>(),
           nb::arg("name"), nb::arg("unit"), nb::arg("rows").none(), nb::arg("text"),
           nb::arg("serial"));
  module.def("check_chunk", &check_chunk, nb::arg("chunk"), nb::arg("info"), nb::arg("rows_before"),
             nb::arg("skipped").none());
  nb::class_<PieceCache>(module, "Cache")
      .def(nb::init<size_t>())
      .def_prop_ro("bytes", &PieceCache::bytes)
      .def_prop_ro("overflowed", &PieceCache::overflowed);
  nb::class_<Source>(module, "Source")
      .def_static(
          "of",
          [](std::vector<SplitInfo> splits, nb::object open, nb::object skipped, size_t threads,
             bool skip_bad_rows, const std::optional<std::shared_ptr<PieceCache>>& cache,
             bool frugal) {
            std::shared_ptr<Source> source = std::make_shared<PythonSource>(
                std::move(splits), std::move(open), std::move(skipped));
            source->options = {threads, skip_bad_rows, cache.value_or(nullptr), frugal};
            return source;
          },
          nb::arg("splits"), nb::arg("open"), nb::arg("skipped"), nb::arg("threads"),
          nb::arg("skip_bad_rows"), nb::arg("cache").none(), nb::arg("frugal"));
}

// A bookmark is a list: its numbers in the order of their declaration, and then its place's.
void bind_bookmarks(nb::module_& module) {
  nb::class_<Bookmarks>(module, "Bookmarks")
      .def(nb::init<>())
      .def("add",
           [](Bookmarks& self, const std::vector<uint64_t>& mark) {
             if (mark.size() < 6) invalid("a bookmark has at least 6 numbers");
             const Place place(mark.begin() + 6, mark.end());
             self.add({mark[0], mark[1], {mark[2], mark[3], mark[4], mark[5], place}});
           })
      .def("advance_to", [](Bookmarks& self, uint64_t batch) {
        std::vector<std::vector<uint64_t>> marks;
        for (const auto& [stream, first, point] : self.advance_to(batch)) {
          marks.push_back(
              {stream, first, point.rows, point.turn, point.rows_seen, point.good_rows_seen});
          marks.back().insert(marks.back().end(), point.place.begin(), point.place.end());
        }
        return marks;
      });
}

}  // namespace

void bind_data(nb::module_& module) {
  bind_batch(module);
  bind_source(module);
  bind_bookmarks(module);
  nb::enum_<Targets>(module, "Targets")
      .value("none", Targets::none)
      .value("labels", Targets::labels)
      .value("weighted_labels", Targets::weighted_labels);
  module.def("schema_columns", [](const std::string& schema, Targets targets) {
    return Schema(Json::parse(schema), targets).columns;
  });
  module.def("output_names",
             [](const std::string& labels) { return output_names(Json::parse(labels)); });
  module.def("label_width", [](const std::string& label) {
    const Json none = Json::array({});
    const Json schema = Json::object(
        {{"labels", Json::array({Json::parse(label)})}, {"dense", none}, {"sparse", none}});
    return LabelLoss(Schema(schema, Targets::labels).labels[0]).width();
  });
  nb::class_<ReadOrder>(module, "ReadOrder")
      .def(nb::init<size_t, size_t, uint64_t, uint64_t, bool, uint64_t, bool, size_t, size_t,
                    size_t, std::shared_ptr<Bookmarks>>(),
           nb::arg("batch_size"), nb::arg("window") = 0, nb::arg("seed") = 0, nb::arg("epoch") = 0,
           nb::arg("drop_remainder") = false, nb::arg("first_batch") = 0,
           nb::arg("thin_negatives") = false, nb::arg("rank") = 0, nb::arg("ranks") = 1,
           nb::arg("streams") = 1, nb::arg("bookmarks").none() = nb::none());
  // Its threads need the GIL to end, so the front closes a reader before it lets go of it.
  nb::class_<Reader>(module, "Reader", nb::is_weak_referenceable())
      .def("__init__", &start_reader)
      .def("next", &next_batch)
      .def_prop_ro("finished", &Reader::finished)
      .def("close", &Reader::close, WithoutGil());
  nb::class_<HeadStart>(module, "HeadStart", nb::is_weak_referenceable())
      .def_static("on",
                  [](const std::shared_ptr<Source>& source, const std::string& schema,
                     const ReadOrder& order, Targets targets) {
                    return HeadStart::on(source, Schema(Json::parse(schema), targets),
                                         splits_of(*source, order, 0));
                  })
      .def("close", &HeadStart::close, WithoutGil());
}

}  // namespace embertide
