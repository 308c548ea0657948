#include "python_source.h"

namespace embertide {
namespace {

template <typename Struct>
void take_over(nb::handle capsule, const char* name, Struct& target) {
  auto* offered = static_cast<Struct*>(PyCapsule_GetPointer(capsule.ptr(), name));
  if (offered == nullptr) throw nb::python_error();
  target = *offered;
  offered->release = nullptr;
}

void drop(nb::object& object) {
  const nb::gil_scoped_acquire gil;
  object.reset();
}

class PythonSplit final : public SplitReader {
 public:
  explicit PythonSplit(nb::object chunks) : chunks_(std::move(chunks)) {}
  PythonSplit(const PythonSplit&) = delete;
  PythonSplit& operator=(const PythonSplit&) = delete;
  ~PythonSplit() override { drop(chunks_); }

  bool next(ArrowData& chunk) override {
    const nb::gil_scoped_acquire gil;
    const nb::object batch = nb::steal(PyIter_Next(chunks_.ptr()));
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    if (batch.is_valid()) import_arrow(batch, chunk);
    return batch.is_valid();
  }

 private:
  nb::object chunks_;
};

}  // namespace

void import_arrow(nb::handle exporter, ArrowData& data) {
  const nb::object capsules = exporter.attr("__arrow_c_array__")();
  data.reset();
  take_over(capsules[0], "arrow_schema", data.schema);
  take_over(capsules[1], "arrow_array", data.array);
}

PythonSource::~PythonSource() { drop(open_); }

std::unique_ptr<SplitReader> PythonSource::open(size_t split) {
  const nb::gil_scoped_acquire gil;
  return std::make_unique<PythonSplit>(nb::iter(open_(split)));
}

}  // namespace embertide
