#include "common.h"
#include "embertide/base/error.h"
#include "embertide/data/cells.h"

namespace embertide {
namespace {

Key key_of_integer(nb::handle id) {
  int overflow = 0;
  const auto value = PyLong_AsLongLongAndOverflow(id.ptr(), &overflow);
  if (overflow == 0) return static_cast<Key>(value);
  const Key large = PyLong_AsUnsignedLongLong(id.ptr());
  if (PyErr_Occurred() == nullptr) return large;
  PyErr_Clear();
  invalid("an integer id must lie from -2^63 to 2^64 - 1; pass larger ones as text");
}

Key key_of_string(nb::handle id) {
  Py_ssize_t size = 0;
  if (const char* text = PyUnicode_AsUTF8AndSize(id.ptr(), &size)) {
    return key_of_text({text, static_cast<size_t>(size)});
  }
  PyErr_Clear();
  return key_of_text(view_of(nb::cast<nb::bytes>(id.attr("encode")("utf-8", "surrogatepass"))));
}

Key key_of_object(nb::handle id) {
  if (PyLong_Check(id.ptr())) return key_of_integer(id);
  if (PyUnicode_Check(id.ptr())) return key_of_string(id);
  if (PyFloat_Check(id.ptr())) return key_of_float(PyFloat_AsDouble(id.ptr()));
  if (PyBytes_Check(id.ptr())) return key_of_text(view_of(nb::borrow<nb::bytes>(id)));
  // Scalars of NumPy and of the frameworks.
  if (nb::hasattr(id, "ndim") && nb::cast<int>(id.attr("ndim")) == 0 && nb::hasattr(id, "item")) {
    const nb::object item = id.attr("item")();
    if (!nb::hasattr(item, "item")) return key_of_object(item);
  }
  invalid("an id must be an integer, a whole float or text, not ", in_quotes(nb::repr(id).c_str()),
          "; use offsets for missing ids and ragged lists");
}

}  // namespace

void bind_keys(nb::module_& module) {
  module.def("keys_of_objects", [](const nb::typed<nb::list, nb::object>& ids) {
    Buffer<Key> keys;
    keys.reserve(ids.size());
    for (const nb::handle id : ids) keys.push_back(key_of_object(id));
    return to_numpy(std::move(keys));
  });
  module.def("keys_of_floats", [](const Vector<const double>& ids) {
    Buffer<Key> keys(ids.size());
    without_gil([&] { std::ranges::transform(span_of(ids), keys.begin(), key_of_float); });
    return to_numpy(std::move(keys));
  });
}

}  // namespace embertide
