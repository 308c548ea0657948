#include "python_source.h"

#include "arrow.h"

namespace embertide {
namespace {

void read_chunk(nb::handle given, Chunk& chunk) {
  if (const nb::object batch = given.attr("batch"); !batch.is_none()) {
    import_arrow(batch, chunk.columns);
  }
  for (const nb::handle bad : given.attr("bad_rows")) {
    chunk.bad_rows.push_back({nb::cast<size_t>(bad[0]), "", nb::cast<std::string>(bad[1])});
  }
  chunk.damage = nb::cast<std::string>(given.attr("damage"));
}

class PythonSplit final : public SplitReader {
 public:
  explicit PythonSplit(nb::object tasks) : tasks_(hold(std::move(tasks))) {}

  Task next() override {
    const nb::gil_scoped_acquire gil;
    nb::object task = nb::steal(PyIter_Next(tasks_->ptr()));
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    if (!task.is_valid()) return nullptr;
    return [held = hold(std::move(task))](Chunk& chunk) {
      const nb::gil_scoped_acquire again;
      read_chunk((*held)(), chunk);
    };
  }

 private:
  Held tasks_;
};

}  // namespace

PythonSource::PythonSource(std::vector<SplitInfo> splits, nb::object open, nb::object skipped)
    : splits_(std::move(splits)),
      open_(hold(std::move(open))),
      skipped_(hold(std::move(skipped))) {}

std::unique_ptr<SplitReader> PythonSource::open(size_t split) {
  const nb::gil_scoped_acquire gil;
  return std::make_unique<PythonSplit>(nb::iter((*open_)(split)));
}

void PythonSource::skipped(size_t split, size_t row, size_t rows, const std::string& message) {
  const nb::gil_scoped_acquire gil;
  (*skipped_)(split, row, rows, lenient_text(message));
}

}  // namespace embertide
