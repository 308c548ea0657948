#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include "attachments.h"
#include "embertide/compute/levels.h"
#include "embertide/data/source.h"
#include "embertide/embedding/eager_tables.h"
#include "embertide/train/trainer.h"
#include "parameters.h"

namespace embertide {
namespace {

NamedArrays named_copies(const Model& model, FunctionRef<std::span<const float>()> values) {
  Buffer<float> all;
  without_gil([&] {
    const std::scoped_lock lock(*model.store());
    all.append(values());
  });
  return parameter_copies(model.graph(), all);
}

using Dims = std::pair<std::string, std::vector<size_t>>;

// A layer's output shape, and how many weights it trains.
std::pair<Dims, size_t> describe_layer(const std::string& settings,
                                       const std::vector<Dims>& inputs) {
  std::vector<Shape> shapes;
  shapes.reserve(inputs.size());
  for (const auto& [ragged, dims] : inputs) shapes.push_back({ragged, dims});
  const std::unique_ptr<Layer> layer = make_layer(Json::parse(settings), shapes);
  layer->shape().width();
  size_t weights = 0;
  for (const ParameterSpec& spec : layer->parameters())
    weights += spec.statistic ? 0 : spec.rows * spec.cols;
  return {{layer->shape().ragged, layer->shape().dims}, weights};
}

// Each parameter's offset, rows and columns, and the length of all weights.
std::pair<std::map<std::string, std::tuple<size_t, size_t, size_t>>, size_t> weight_layout(
    const Model& model) {
  std::map<std::string, std::tuple<size_t, size_t, size_t>> places;
  for (const auto& [spec, offset] : model.graph().parameters()) {
    places[spec.name] = {offset, spec.rows, spec.cols};
  }
  return {places, model.graph().weight_count()};
}

// The weights, and then their optimizer state.
Numpy<float> read_network(Model& model) {
  Buffer<float> copy;
  without_gil([&] {
    const std::scoped_lock lock(*model.store());
    copy.append(model.weights().whole());
  });
  return to_numpy(std::move(copy));
}

void write_network(Model& model, const Vector<const float>& values) {
  const std::scoped_lock lock(*model.store());
  if (values.size() != model.weights().whole().size()) invalid("the network has another size");
  std::ranges::copy(span_of(values), model.weights().whole().begin());
}

void attach(Model& model, const std::string& name, const std::optional<std::string>& path) {
  model.attach(name, path ? std::make_shared<Attachment>(local_file_system(), *path) : nullptr);
}

void take_network(Model& model, const Vector<const float>& values, const std::string& optimizer,
                  uint64_t clock) {
  const std::scoped_lock lock(*model.store());
  model.weights().take_over(span_of(values), Json::parse(optimizer), clock);
}

void bind_model_class(nb::module_& module) {
  nb::class_<Model> model(module, "Model");
  def_attachments(model, [](Model& self) { return self.attachments(); });
  model.def("attach", &attach, nb::arg("name"), nb::arg("path").none(), WithoutGil())
      .def_static(
          "create",
          [](const std::string& definition, EagerTables& tables) {
            return std::make_shared<Model>(Json::parse(definition), tables.shared_store());
          },
          WithoutGil())
      .def_static("load", &Model::load, WithoutGil())
      .def_static("load_network", &Model::load_network, WithoutGil())
      .def_static(
          "load_rows",
          [](const std::string& folder, const StoreOptions& options, const std::string& definition,
             const std::string& tables) {
            return Model::load_rows(folder, options, Json::parse(definition), Json::parse(tables));
          },
          WithoutGil())
      .def("save", &Model::save, WithoutGil())
      .def("use_bfloat",
           [](Model& self) {
             const ProductKernels* products = faster_bfloat_products();
             if (products != nullptr) self.use_products(*products);
             return products != nullptr;
           })
      .def("network_bytes", &Network::bytes)
      .def("outputs", [](Model& self) { return output_dims(self.graph()); })
      .def("tables", [](Model& self) { return std::make_shared<EagerTables>(self.store()); })
      .def("definition", [](Model& self) { return self.definition().dump(); })
      .def(
          "progress",
          [](Model& self) {
            const std::scoped_lock lock(*self.store());
            return self.progress().dump();
          },
          WithoutGil())
      .def(
          "set_progress",
          [](Model& self, const std::string& progress) {
            const std::scoped_lock lock(*self.store());
            self.set_progress(Json::parse(progress));
          },
          WithoutGil())
      .def("weight_layout", &weight_layout)
      .def("read_network", &read_network)
      .def("write_network", &write_network, WithoutGil())
      .def("take_network", &take_network, WithoutGil())
      .def("trained_count", [](Model& self) { return self.graph().trained_count(); })
      .def("weights",
           [](Model& self) { return named_copies(self, [&] { return self.weights().values(); }); });
}

void bind_training(nb::module_& module) {
  // Like a Reader, it is closed before it is let go of.
  nb::class_<Feed>(module, "Feed", nb::is_weak_referenceable())
      .def(
          "__init__",
          [](Feed* self, std::shared_ptr<Model> model, const std::shared_ptr<Source>& source,
             const ReadOrder& order, const std::string& schema, Targets targets,
             const std::optional<std::shared_ptr<Catalogue>>& catalogue) {
            new (self) Feed(std::move(model), source, order, Schema(Json::parse(schema), targets),
                            catalogue.value_or(nullptr));
          },
          nb::arg("model"), nb::arg("source"), nb::arg("order"), nb::arg("schema"),
          nb::arg("targets"), nb::arg("catalogue") = nb::none())
      .def_prop_ro("finished", [](Feed& self) { return self.finished(); })
      .def("close", [](Feed& self) { self.close(); }, WithoutGil());
  nb::class_<TrainingTotals>(module, "TrainingTotals")
      .def_ro("steps", &TrainingTotals::steps)
      .def_ro("batches", &TrainingTotals::batches)
      .def_ro("rows", &TrainingTotals::rows)
      .def_ro("rate", &TrainingTotals::rate)
      .def_ro("loss", &TrainingTotals::loss);
  nb::class_<Progressive>(module, "Progressive")
      .def(nb::init<std::shared_ptr<Model>>())
      .def("take_metrics", &Progressive::take_metrics, WithoutGil())
      .def("is_finite", &Progressive::is_finite, WithoutGil());
  nb::class_<Trainer>(module, "Trainer")
      .def("__init__",
           [](Trainer* self, std::shared_ptr<Model> model, const std::string& settings) {
             new (self) Trainer(std::move(model), Json::parse(settings));
           })
      .def("score_first", &Trainer::score_first)
      .def("set_rate", &Trainer::set_rate)
      .def("run", &Trainer::run, WithoutGil())
      .def("totals", &Trainer::totals, nb::rv_policy::copy)
      .def("take_labels", [](Trainer& self) { return to_numpy(self.labels().take()); })
      .def("take_census", [](Trainer& self) { return self.census().take(); })
      .def("weight_gradients", [](Trainer& self, const Model& model) {
        return named_copies(model, [&] { return self.weight_gradients(); });
      });
}

}  // namespace

void bind_model(nb::module_& module) {
  module.def("describe_layer", &describe_layer);
  bind_model_class(module);
  bind_training(module);
}

}  // namespace embertide
