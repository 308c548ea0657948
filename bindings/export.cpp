#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include "attachments.h"
#include "embertide/serve/delta_writer.h"
#include "embertide/serve/exporter.h"
#include "embertide/serve/served_model.h"
#include "parameters.h"

namespace embertide {
namespace {

void run_export(const std::string& model, const std::string& out, const std::string& coding,
                const std::optional<std::string>& since, size_t memory) {
  export_model(local_file_system(), model, out,
               {.coding = coding, .since = since, .memory = memory}, [] {
                 const nb::gil_scoped_acquire gil;
                 if (PyErr_CheckSignals() != 0) throw nb::python_error();
               });
}

// `poll` may raise, to stop it.
void export_revision(const std::string& model, const std::string& out,
                     const std::optional<std::string>& id, size_t memory,
                     const std::function<void()>& poll) {
  export_model(local_file_system(), model, out, {.since = {}, .id = id, .memory = memory},
               [&] { poll(); });
}

// Of a model or an export, by name.
NamedArrays saved_parameters(const std::string& folder) {
  const FolderReader saved(local_file_system(), folder);
  const Structure structure(saved.content()["definition"]);
  return parameter_copies(structure.graph(), read_weights(saved, structure.graph().weight_count()));
}

// A pass over each table of an export in turn.
class ExportedRows {
 public:
  explicit ExportedRows(const std::string& folder) : model_(folder, false) {}

  void start(size_t table) {
    cursor_ = model_.table(table).cursor();
    dim_ = model_.structure()->definition()["tables"].items()[table]["dim"].integer();
  }

  // Up to `most` keys and their rows, or none at the table's end.
  std::pair<Numpy<Key>, Numpy<float>> next(size_t most) {
    Buffer<Key> keys;
    Buffer<float> rows;
    while (cursor_ && keys.size() < most && cursor_->next()) {
      keys.push_back(unmix64(cursor_->hash));
      kernels().sparse.decode(model_.coding(), &cursor_->row,
                              packed_matrix(rows.extend(dim_), 1, dim_));
    }
    const size_t count = keys.size();
    return {to_numpy(std::move(keys)), to_numpy(std::move(rows), {count, dim_})};
  }

 private:
  ServedModel model_;
  std::unique_ptr<RowCursor> cursor_;
  size_t dim_ = 0;
};

}  // namespace

void bind_export(nb::module_& module) {
  module.def("export_model", &run_export, nb::arg("model"), nb::arg("out"), nb::arg("coding"),
             nb::arg("since").none(), nb::arg("memory"), WithoutGil());
  module.def("export_revision", &export_revision, nb::arg("model"), nb::arg("out"),
             nb::arg("id").none(), nb::arg("memory"), nb::arg("poll"), WithoutGil());
  nb::class_<DeltaWriter>(module, "DeltaWriter")
      .def(nb::init<std::shared_ptr<Model>, std::string>(), WithoutGil())
      .def("write", &DeltaWriter::write, WithoutGil())
      .def("revision", [](DeltaWriter& self) { return self.revision().id; });
  module.def("saved_parameters", &saved_parameters);
  module.def("saved_attachment", [](const std::string& folder, const std::string& name) {
    return attachment_array(
        name, [&] { return read_attachments(FolderReader(local_file_system(), folder)); });
  });
  nb::class_<ExportedRows>(module, "ExportedRows")
      .def(nb::init<std::string>())
      .def("start", &ExportedRows::start)
      .def("next", &ExportedRows::next);
}

}  // namespace embertide
