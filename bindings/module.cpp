#include "common.h"
#include "embertide/base/error.h"
#include "embertide/base/machine.h"
#include "embertide/compute/blas.h"
#include "embertide/compute/kernels.h"
#include "embertide/compute/levels.h"

namespace embertide {
namespace {

PyObject* python_type(ErrorKind kind, PyObject* over_budget) {
  if (kind == ErrorKind::over_budget) return over_budget;
  if (kind == ErrorKind::not_found) return PyExc_FileNotFoundError;
  return kind == ErrorKind::io ? PyExc_OSError : PyExc_ValueError;
}

void translate(const std::exception_ptr& thrown, void* over_budget) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyErr_SetObject(python_type(error.kind(), static_cast<PyObject*>(over_budget)),
                    lenient_text(error.what()).ptr());
  }
}

void bind_machine(nb::module_& module) {
  module.def("kernel_level", [] { return kernels().level; });
  module.def("supported_levels", &supported_levels);
  module.def("use_level", &use_level);
  module.def("blas_description", &blas_description);
  module.def("resident_memory", &resident_memory);
  module.def("usable_memory", &usable_memory);
  module.def("share_machine", &share_machine);
  module.def("usable_cores", &usable_cores);
  module.def("size_text", &size_text);
}

}  // namespace
}  // namespace embertide

NB_MODULE(_core, module) {
  // Objects that are alive at exit, as in a daemon thread, are not leaks to tell users about.
  nanobind::set_leak_warnings(false);
  PyObject* over_budget =
      PyErr_NewException("embertide._core.BudgetError", PyExc_ValueError, nullptr);
  module.attr("BudgetError") = nanobind::handle(over_budget);
  nanobind::register_exception_translator(embertide::translate, over_budget);
  embertide::bind_machine(module);
  embertide::bind_keys(module);
  embertide::bind_communicator(module);
  embertide::bind_store(module);
  embertide::bind_rows(module);
  embertide::bind_cells(module);
  embertide::bind_sample(module);
  embertide::bind_parsers(module);
  embertide::bind_data(module);
  embertide::bind_retrieval(module);
  embertide::bind_model(module);
  embertide::bind_trace(module);
  embertide::bind_export(module);
  embertide::bind_spelling(module);
  embertide::bind_predictor(module);
  embertide::bind_scoring(module);
  embertide::bind_request_queue(module);
}
