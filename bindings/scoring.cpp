#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include "common.h"
#include "embertide/base/error.h"
#include "embertide/serve/export_scorer.h"
#include "embertide/train/batch_edits.h"
#include "embertide/train/scorer.h"

namespace embertide {
namespace {

using GivenFloats = Vector<const float>;
using RowPlaces = Vector<const uint32_t>;

void check_judged(const Metrics& metrics, const Rows<const float>& outputs,
                  const GivenFloats& truth) {
  if (outputs.shape(0) != truth.size() || outputs.shape(1) != metrics.width()) {
    invalid("the outputs do not fit the labels");
  }
}

// With groups, a row is in one if `grouped` says so.
void add_judged(Metrics& metrics, const Rows<const float>& outputs, const GivenFloats& truth,
                const GivenFloats& weights, const Vector<const Key>& groups,
                const Vector<const bool>& grouped) {
  check_judged(metrics, outputs, truth);
  if (weights.size() != truth.size() || groups.size() != grouped.size() ||
      (groups.size() != 0 && groups.size() != truth.size())) {
    invalid("the weights or groups do not fit the labels");
  }
  for (size_t row = 0; row < truth.size(); ++row) {
    const bool in_group = groups.size() != 0 && grouped.data()[row];
    metrics.add(matrix_of(outputs).row(row), truth.data()[row], weights.data()[row],
                in_group ? span_of(groups).subspan(row, 1) : std::span<const Key>());
  }
}

// Each row's loss, and its scores.
std::pair<Numpy<float>, Numpy<float>> judge_rows(const Metrics& metrics,
                                                 const Rows<const float>& outputs,
                                                 const GivenFloats& truth) {
  check_judged(metrics, outputs, truth);
  Buffer<float> losses(truth.size());
  Buffer<float> scores(outputs.size());
  for (size_t row = 0; row < truth.size(); ++row) {
    losses[row] = metrics.judge(matrix_of(outputs).row(row), truth.data()[row],
                                &scores[row * metrics.width()]);
  }
  return {to_numpy(std::move(losses)),
          to_numpy(std::move(scores), {truth.size(), metrics.width()})};
}

// A row for each score, in rising order: it, and the weights of its positives and its negatives.
Numpy<double> score_points(Metrics& metrics) {
  Buffer<double> values;
  for (const auto& [positives, negatives, score] : metrics.auc().sorted_points()) {
    values.append(std::array<double, 3>{score, positives, negatives});
  }
  const size_t count = values.size() / 3;
  return to_numpy(std::move(values), {count, 3});
}

// A row for each group that has both classes: its weight and its AUC.
Numpy<double> group_aucs(Metrics& metrics) {
  Buffer<double> values;
  metrics.grouped_auc().each(
      [&](double weight, double auc) { values.append(std::array{weight, auc}); });
  const size_t count = values.size() / 2;
  return to_numpy(std::move(values), {count, 2});
}

void bind_metrics(nb::module_& module) {
  nb::class_<Metrics>(module, "Metrics")
      .def(nb::init<>())
      .def("blank", [](const Metrics& self) { return Metrics(self.label()); })
      .def_prop_ro("width", &Metrics::width)
      .def(
          "add",
          [](Metrics& self, const GivenFloats& logits, const GivenFloats& labels) {
            if (logits.size() != labels.size()) invalid("logits and labels differ in number");
            for (size_t i = 0; i < logits.size(); ++i)
              self.add(&logits.data()[i], labels.data()[i], 1);
          },
          WithoutGil())
      .def("add_rows", &add_judged)
      .def("judge", &judge_rows)
      .def("points", &score_points)
      .def("groups", &group_aucs)
      .def("values", &Metrics::values, WithoutGil());
  nb::class_<Census>(module, "Census")
      .def_ro_static("mark", &Census::mark)
      .def("add", nb::overload_cast<const Batch&, size_t>(&Census::add))
      .def("take", &Census::take);
}

std::span<const uint32_t> rows_within(const Batch& batch, const RowPlaces& rows) {
  if (std::ranges::any_of(span_of(rows), [&](uint32_t row) { return row >= batch.rows; })) {
    invalid("the batch has no such row");
  }
  return span_of(rows);
}

void bind_edits(nb::module_& module) {
  module.def("append_rows", [](Batch& batch, const Batch& source, const RowPlaces& rows) {
    if (batch.rows == 0) batch.reset(source.layout);
    batch.append(source, rows_within(source, rows));
  });
  module.def("last_features", [](const Batch& whole, size_t first_dense, size_t first_sparse) {
    auto out = std::make_shared<Batch>();
    take_last_features(whole, first_dense, first_sparse, *out);
    return out;
  });
  nb::class_<Schema>(module, "Shuffler")
      .def("__init__",
           [](Schema* self, const std::string& schema) {
             new (self) Schema(Json::parse(schema), Targets::none);
           })
      .def("rows", [](const Schema& self, const Batch& sample, const RowPlaces& rows,
                      const RowPlaces& donors, const std::string& column) {
        if (sample.layout.dense != self.layout().dense || sample.ids.size() != self.sparse.size()) {
          invalid("the sample has other features");
        }
        auto out = std::make_shared<Batch>();
        take_with_donors(self, sample, rows_within(sample, rows), rows_within(sample, donors),
                         column, *out);
        return out;
      });
}

// `Batches` is what it reads from.
template <typename Kind, typename Batches>
nb::class_<Kind> bind_scorer(nb::module_& module, const char* name) {
  return nb::class_<Kind>(module, name)
      .def("evaluate", &Kind::evaluate, WithoutGil())
      .def("rows", &Kind::rows)
      .def("take_known", [](Kind& self) { return self.known().take(); })
      .def("census", &Kind::census, nb::rv_policy::reference_internal)
      .def("metrics", &Kind::metrics, nb::rv_policy::reference_internal)
      .def("forward",
           [](Kind& self, const Batch& batch) {
             if (batch.rows == 0) invalid("the batch has no rows");
             const Matrix outputs = without_gil([&] { return self.forward(batch); });
             Buffer<float> copy;
             for (size_t row = 0; row < outputs.rows; ++row) {
               copy.append({outputs.row(row), outputs.cols});
             }
             return to_numpy(std::move(copy), {outputs.rows, outputs.cols});
           })
      .def("predict", [](Kind& self, Batches& batches, double seconds, size_t output) {
        Buffer<float> scores;
        without_gil([&] { self.predict(batches, seconds, output, scores); });
        return to_numpy(std::move(scores));
      });
}

}  // namespace

void bind_scoring(nb::module_& module) {
  bind_metrics(module);
  bind_edits(module);
  bind_scorer<Scorer, Feed>(module, "Scorer")
      .def(nb::init<std::shared_ptr<Model>>())
      .def("gather_metrics", &Scorer::gather_metrics, WithoutGil());
  bind_scorer<ExportScorer, ExportScorer::Reader>(module, "ExportScorer")
      .def(nb::init<std::shared_ptr<Predictor>>());
}

}  // namespace embertide
