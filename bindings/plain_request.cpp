#include "plain_request.h"

#include <cmath>
#include <limits>

namespace embertide {
namespace {

using Items = std::span<PyObject* const>;

bool is_sequence(PyObject* value) { return PyList_CheckExact(value) || PyTuple_CheckExact(value); }

// The stable ABI does not show a sequence's own array. The sequence keeps the items alive.
void append_items(PyObject* sequence, std::vector<PyObject*>& items) {
  const size_t first = items.size();
  items.resize(first + static_cast<size_t>(Py_SIZE(sequence)));
  const auto copy = [&](const auto& from) {
    size_t next = first;
    for (const nb::handle item : from) items[next++] = item.ptr();
  };
  if (PyList_CheckExact(sequence)) {
    copy(nb::borrow<nb::list>(sequence));
  } else {
    copy(nb::borrow<nb::tuple>(sequence));
  }
}

bool is_missing(PyObject* value) {
  return value == Py_None || (PyFloat_CheckExact(value) && std::isnan(PyFloat_AsDouble(value)));
}

// The leading members of NumPy's PyArrayObject and PyArray_Descr, which its C API fixes for
// versions 1 and 2. The buffer protocol would take longer for each column than a small request
// does.
struct NumpyType {
  PyObject head;
  PyTypeObject* scalar;
  char kind, code, byte_order;
};
struct NumpyArray {
  static constexpr int contiguous_and_aligned = 0x101;

  PyObject head;
  char* data;
  int dimensions;
  Py_ssize_t* shape;
  Py_ssize_t* strides;
  PyObject* base;
  NumpyType* type;
  int flags;
};

enum NumpyClass : uint8_t { array_class, integer_class, floating_class };

PyTypeObject* numpy_class(NumpyClass which) {
  static const std::array classes = [] {
    const nb::module_ numpy = nb::module_::import_("numpy");
    return std::array{numpy.attr("ndarray").ptr(), numpy.attr("integer").ptr(),
                      numpy.attr("floating").ptr()};
  }();
  return reinterpret_cast<PyTypeObject*>(classes[which]);
}

bool is_float(PyObject* value) {
  return PyFloat_CheckExact(value) || PyObject_TypeCheck(value, numpy_class(floating_class));
}

std::optional<int64_t> integer_of(PyObject* value) {
  if (!PyLong_Check(value) &&
      !(PyIndex_Check(value) != 0 && PyObject_TypeCheck(value, numpy_class(integer_class)))) {
    return std::nullopt;
  }
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
  return overflow == 0 ? std::optional(number) : std::nullopt;
}

bool take_integers(Items items, ColumnBuilder& builder) {
  auto* numbers = static_cast<int64_t*>(builder.own("l", items.size()));
  for (size_t i = 0; i < items.size(); ++i) {
    const std::optional<int64_t> number = integer_of(items[i]);
    if (!number && !is_missing(items[i])) return false;
    if (!number) builder.set_missing(i);
    numbers[i] = number.value_or(0);
  }
  return true;
}

// Such as hashes, of which half are beyond the signed integers.
bool take_unsigned(Items items, ColumnBuilder& builder) {
  auto* numbers = static_cast<uint64_t*>(builder.own("L", items.size()));
  for (size_t i = 0; i < items.size(); ++i) {
    const bool whole = PyLong_CheckExact(items[i]);
    if (!whole && !is_missing(items[i])) return false;
    if (!whole) builder.set_missing(i);
    numbers[i] = whole ? PyLong_AsUnsignedLongLong(items[i]) : 0;
    if (numbers[i] == UINT64_MAX && PyErr_Occurred() != nullptr) {
      PyErr_Clear();
      return false;
    }
  }
  return true;
}

bool take_floats(Items items, ColumnBuilder& builder) {
  auto* numbers = static_cast<double*>(builder.own("g", items.size()));
  for (size_t i = 0; i < items.size(); ++i) {
    if (is_float(items[i])) {
      numbers[i] = PyFloat_AsDouble(items[i]);
    } else if (items[i] == Py_None) {
      numbers[i] = std::numeric_limits<double>::quiet_NaN();
    } else {
      numbers[i] = static_cast<double>(integer_of(items[i]).value_or(INT64_MAX));
      if (std::abs(numbers[i]) >= 0x1p53) return false;
    }
  }
  return true;
}

bool take_texts(Items items, ColumnBuilder& builder) {
  builder.start_text(items.size());
  for (size_t i = 0; i < items.size(); ++i) {
    Py_ssize_t size = 0;
    const char* text =
        PyUnicode_Check(items[i]) ? PyUnicode_AsUTF8AndSize(items[i], &size) : nullptr;
    if (text == nullptr) {
      PyErr_Clear();
      if (!is_missing(items[i])) return false;
      builder.set_missing(i);
    }
    builder.add_text({text, static_cast<size_t>(size)});
  }
  return true;
}

bool take_values(Items items, ColumnBuilder& builder) {
  return take_integers(items, builder) || take_floats(items, builder) ||
         take_texts(items, builder) || take_unsigned(items, builder);
}

// Arrow's code for an array's numbers, or null.
const char* arrow_format(const NumpyArray& array) {
  constexpr std::string_view native = "lfdiLqQIhHbB";
  constexpr std::array codes = {"l", "f", "g", "i", "L", "l", "L", "I", "s", "S", "c", "C"};
  const auto* found = std::ranges::find(native, array.type->code);
  const bool plain =
      array.type->byte_order != '>' && (~array.flags & NumpyArray::contiguous_and_aligned) == 0;
  return plain && found != native.end() ? codes[static_cast<size_t>(found - native.begin())]
                                        : nullptr;
}

}  // namespace

bool PlainRequest::add(PyObject* value, bool one_row, bool holds_lists) {
  if (PyFloat_CheckExact(value)) {
    *static_cast<double*>(builder().own("g", 1)) = PyFloat_AsDouble(value);
    return finish(std::nullopt);
  }
  if (PyLong_CheckExact(value)) {
    int overflow = 0;
    *static_cast<int64_t*>(builder().own("l", 1)) = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (overflow == 0) return finish(std::nullopt);
  }
  if (is_sequence(value)) return add_sequence(value, one_row, holds_lists);
  if (Py_IS_TYPE(value, numpy_class(array_class))) return add_array(value, one_row, holds_lists);
  return take_values({&value, 1}, builder()) && finish(std::nullopt);
}

bool PlainRequest::add_sequence(PyObject* sequence, bool one_row, bool holds_lists) {
  std::vector<PyObject*> own;
  if (!one_row) append_items(sequence, own);
  const Items rows = one_row ? Items(&sequence, 1) : Items(own);
  const auto count = one_row ? std::nullopt : std::optional(rows.size());
  const auto is_list_or_none = [](PyObject* row) { return row == Py_None || is_sequence(row); };
  if (!std::ranges::all_of(rows, is_list_or_none)) {
    return !holds_lists && take_values(rows, builder()) && finish(count);
  }
  std::vector<PyObject*> items;
  std::vector<int64_t> offsets = {0};
  for (PyObject* row : rows) {
    if (row != Py_None) append_items(row, items);
    offsets.push_back(static_cast<int64_t>(items.size()));
  }
  if (!take_values(items, builder())) return false;
  std::ranges::copy(offsets, builder().make_lists(rows.size()));
  return finish(count);
}

bool PlainRequest::add_array(PyObject* object, bool one_row, bool holds_lists) {
  const NumpyArray& array = *reinterpret_cast<NumpyArray*>(object);
  const char* format = arrow_format(array);
  const bool per_row = !one_row && array.dimensions > 0;
  const int row_dims = array.dimensions - (per_row ? 1 : 0);
  if (format == nullptr || (per_row && row_dims == 0 && holds_lists)) return false;
  size_t values = 1;
  for (int axis = 0; axis < array.dimensions; ++axis)
    values *= static_cast<size_t>(array.shape[axis]);
  const size_t rows = per_row ? static_cast<size_t>(array.shape[0]) : 1;
  arrays_.reserve(columns_.capacity());
  arrays_.push_back(nb::borrow(object));
  builder().borrow(format, array.data, values);
  int64_t* offsets = row_dims > 0 ? builder().make_lists(rows) : nullptr;
  for (size_t row = 0; offsets != nullptr && row <= rows; ++row) {
    offsets[row] = static_cast<int64_t>(values / std::max<size_t>(rows, 1) * row);
  }
  return finish(per_row ? std::optional(rows) : std::nullopt);
}

// Without `rows`, the column is shared.
bool PlainRequest::finish(std::optional<size_t> rows) {
  if (rows && rows_.value_or(*rows) != *rows) return false;
  if (rows) rows_ = rows;
  columns_.push_back({builder().column(), !rows});
  return true;
}

}  // namespace embertide
