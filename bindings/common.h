#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <initializer_list>
#include <memory>
#include <span>

#include "embertide/base/buffer.h"
#include "embertide/base/hash.h"
#include "embertide/compute/matrix.h"

namespace embertide {

namespace nb = nanobind;

// Anything that takes a store's lock or waits for a thread must release the GIL first.
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

template <typename T>
using Vector = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
template <typename T>
using Rows = nb::ndarray<T, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
template <typename T>
using Numpy = nb::ndarray<nb::numpy, T>;

template <typename T>
std::span<T> span_of(const Vector<T>& array) {
  return {array.data(), array.size()};
}

template <typename T>
MatrixView<T> matrix_of(const Rows<T>& array) {
  return packed_matrix(array.data(), array.shape(0), array.shape(1));
}

inline std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

inline std::string_view view_of(const Vector<const uint8_t>& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Hands a buffer to NumPy without a copy.
template <typename T>
Numpy<T> to_numpy(Buffer<T> buffer, std::initializer_list<size_t> shape) {
  auto owned = std::make_unique<Buffer<T>>(std::move(buffer));
  owned->reserve(1);
  const nb::capsule owner(owned.get(),
                          [](void* held) noexcept { delete static_cast<Buffer<T>*>(held); });
  return Numpy<T>(owned.release()->data(), shape, owner);
}

template <typename T>
Numpy<T> to_numpy(Buffer<T> buffer) {
  const size_t size = buffer.size();
  return to_numpy(std::move(buffer), {size});
}

// A message may quote bytes that are not UTF-8.
inline nb::str lenient_text(std::string_view text) {
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

// A Python object that any thread may let go of, even after Python has ended.
using Held = std::shared_ptr<const nb::object>;

inline Held hold(nb::object object) {
  return {new nb::object(std::move(object)), [](const nb::object* held) {
            if (!nb::is_alive()) return;
            const nb::gil_scoped_acquire gil;
            delete held;
          }};
}

// Runs `work` with the GIL released, and returns its result.
template <typename Work>
auto without_gil(const Work& work) {
  const nb::gil_scoped_release release;
  return work();
}

void bind_keys(nb::module_& module);
void bind_communicator(nb::module_& module);
void bind_store(nb::module_& module);
void bind_rows(nb::module_& module);
void bind_cells(nb::module_& module);
void bind_sample(nb::module_& module);
void bind_parsers(nb::module_& module);
void bind_data(nb::module_& module);
void bind_retrieval(nb::module_& module);
void bind_model(nb::module_& module);
void bind_trace(nb::module_& module);
void bind_export(nb::module_& module);
void bind_spelling(nb::module_& module);
void bind_predictor(nb::module_& module);
void bind_scoring(nb::module_& module);
void bind_request_queue(nb::module_& module);

}  // namespace embertide
