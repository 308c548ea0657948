#include <nanobind/stl/map.h>

#include "common.h"
#include "embertide/data/source.h"
#include "embertide/embedding/eager_tables.h"
#include "embertide/train/scorer.h"
#include "embertide/train/trainer.h"

namespace embertide {
namespace {

using NamedArrays = std::map<std::string, Numpy<float>>;

// Copies a buffer that is laid out like the model's weights, parameter by parameter.
NamedArrays named_copies(const Model& model, std::span<const float> values) {
  Buffer<float> all;
  without_gil([&] {
    const std::scoped_lock lock(*model.store());
    all.append(values);
  });
  NamedArrays arrays;
  for (const auto& [spec, offset] : model.graph().parameters()) {
    Buffer<float> copy;
    copy.append({&all[offset], spec.rows * spec.cols});
    arrays.emplace(spec.name, to_numpy(std::move(copy), {spec.rows, spec.cols}));
  }
  return arrays;
}

void bind_model_class(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def_static(
          "create",
          [](const std::string& definition, EagerTables& tables) {
            return std::make_shared<Model>(Json::parse(definition), tables.shared_store());
          },
          WithoutGil())
      .def_static("load", &Model::load, WithoutGil())
      .def("save", &Model::save, WithoutGil())
      .def("network_bytes",
           [](Model& self, size_t rows) {
             const Plan plan(self.graph(), Plan::Mode::training, self.store()->threads());
             return plan.bytes_a_row() * rows + self.weights().values().size_bytes();
           })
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
      .def("weights", [](Model& self) { return named_copies(self, self.weights().values()); });
}

void bind_training(nb::module_& module) {
  // Like a Reader, it is closed before it is let go of.
  nb::class_<Feed>(module, "Feed", nb::is_weak_referenceable())
      .def(nb::init<std::shared_ptr<Model>, const std::shared_ptr<Source>&, const ReadOrder&,
                    Targets>())
      .def_prop_ro("finished", [](Feed& self) { return self.finished(); })
      .def("close", [](Feed& self) { self.close(); }, WithoutGil());
  nb::class_<TrainingTotals>(module, "TrainingTotals")
      .def_ro("steps", &TrainingTotals::steps)
      .def_ro("rows", &TrainingTotals::rows)
      .def_ro("loss", &TrainingTotals::loss)
      .def_ro("stage_seconds", &TrainingTotals::stage_seconds);
  nb::class_<Trainer>(module, "Trainer")
      .def(nb::init<std::shared_ptr<Model>>())
      .def("run", &Trainer::run, WithoutGil())
      .def("totals", &Trainer::totals, nb::rv_policy::copy)
      .def("weight_gradients", [](Trainer& self, const Model& model) {
        return named_copies(model, self.weight_gradients());
      });
}

void bind_scoring(nb::module_& module) {
  nb::class_<BinaryMetrics>(module, "Metrics")
      .def(nb::init<>())
      .def(
          "add",
          [](BinaryMetrics& self, const Vector<const float>& logits,
             const Vector<const float>& labels) {
            if (logits.size() != labels.size()) invalid("logits and labels differ in number");
            for (size_t i = 0; i < logits.size(); ++i)
              self.add(logits.data()[i], labels.data()[i], 1);
          },
          WithoutGil())
      .def("rows", &BinaryMetrics::rows)
      .def("auc", &BinaryMetrics::auc, WithoutGil())
      .def("logloss", &BinaryMetrics::logloss);
  nb::class_<Scorer>(module, "Scorer")
      .def(nb::init<std::shared_ptr<Model>>())
      .def("evaluate", &Scorer::evaluate, WithoutGil())
      .def("metrics", &Scorer::metrics, nb::rv_policy::reference_internal)
      .def("predict", [](Scorer& self, Feed& feed, double seconds) {
        Buffer<float> scores;
        without_gil([&] { self.predict(feed, seconds, scores); });
        return to_numpy(std::move(scores));
      });
}

}  // namespace

void bind_model(nb::module_& module) {
  bind_model_class(module);
  bind_training(module);
  bind_scoring(module);
}

}  // namespace embertide
