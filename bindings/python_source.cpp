#include "python_source.h"

#include "arrow.h"
#include "embertide/data/piece.h"

namespace embertide {
namespace {

void read_faults(nb::handle given, Chunk& chunk) {
  for (const nb::handle bad : given.attr("bad_rows")) {
    chunk.bad_rows.push_back({nb::cast<size_t>(bad[0]), "", nb::cast<std::string>(bad[1])});
  }
  chunk.damage = nb::cast<std::string>(given.attr("damage"));
}

void read_chunk(nb::handle given, Chunk& chunk) {
  if (const nb::object batch = given.attr("batch"); !batch.is_none()) {
    import_arrow(batch, chunk.columns);
  }
  read_faults(given, chunk);
  chunk.place = nb::cast<Place>(given.attr("place"));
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

size_t check_chunk(nb::handle given, const SplitInfo& info, size_t rows_before,
                   nb::handle skipped) {
  Chunk chunk;
  read_faults(given, chunk);
  const nb::object batch = given.attr("batch");
  const size_t good_rows = batch.is_none() ? 0 : nb::len(batch);
  const LostRows::Skip skip = [&](size_t rows, const std::string& message) {
    skipped(rows, lenient_text(message));
  };
  LostRows::of(chunk).report(info, rows_before, good_rows, skipped.is_none() ? nullptr : skip);
  return rows_before + good_rows + chunk.bad_rows.size();
}

PythonSource::PythonSource(std::vector<SplitInfo> splits, nb::object open, nb::object skipped)
    : splits_(std::move(splits)),
      open_(hold(std::move(open))),
      skipped_(hold(std::move(skipped))) {}

std::unique_ptr<SplitReader> PythonSource::open(size_t split, const Place& start) {
  const nb::gil_scoped_acquire gil;
  return std::make_unique<PythonSplit>(nb::iter((*open_)(split, start)));
}

void PythonSource::skipped(size_t split, size_t before, size_t rows, const std::string& message) {
  const nb::gil_scoped_acquire gil;
  (*skipped_)(split, before, rows, lenient_text(message));
}

}  // namespace embertide
