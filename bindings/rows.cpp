#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include <mutex>

#include "common.h"
#include "embertide/base/error.h"
#include "embertide/cuda/open.h"
#include "embertide/embedding/eager_tables.h"
#include "embertide/embedding/given_ids.h"
#include "embertide/store/key_cursor.h"

namespace embertide {
namespace {

template <typename T>
using Flat = nb::ndarray<const T, nb::c_contig, nb::device::cpu>;  // of any shape
template <typename T>
using SpacedRows = nb::ndarray<T, nb::ndim<2>, nb::device::cpu>;
template <typename T>
using DeviceRows = nb::ndarray<T, nb::ndim<2>>;

template <typename T>
std::optional<std::span<const T>> span_if(const std::optional<Flat<T>>& array) {
  return array ? std::optional(std::span(array->data(), array->size())) : std::nullopt;
}

// A call's ids for one table. It keeps their arrays alive.
struct Ids {
  Ids(size_t table_number, Flat<int64_t> key_array, const std::optional<Flat<int64_t>>& offsets,
      std::optional<Flat<float>> weight_array, const std::string& pooling,
      std::optional<int64_t> padding, std::optional<uint64_t> bound)
      : table(table_number),
        keys(std::move(key_array)),
        weights(std::move(weight_array)),
        given({reinterpret_cast<const Key*>(keys.data()), keys.size()}, span_if(offsets),
              span_if(weights), parse_pooling(pooling)) {
    if (const std::optional<Key> beyond = bound ? given.first_beyond(*bound) : std::nullopt) {
      throw nb::index_error(
          cat("id ", static_cast<int64_t>(*beyond), " is out of range for ", *bound, " rows")
              .c_str());
    }
    if (padding) given.omit(static_cast<Key>(*padding));
  }

  size_t table;
  Flat<int64_t> keys;
  std::optional<Flat<float>> weights;
  GivenIds given;
};

// Python names a table by its number, so it never holds a pointer that could outlive the store.
Table& table_of(EagerTables& tables, size_t number) {
  const std::scoped_lock lock(tables.store());
  return *tables.store().tables().at(number);
}

// For what concerns only contents, the number ~n stands for the table of table n's counts.
Table& contents_of(EagerTables& tables, int64_t number) {
  if (number >= 0) return table_of(tables, static_cast<size_t>(number));
  Table* counts = table_of(tables, static_cast<size_t>(~number)).counts;
  if (counts == nullptr) invalid("the table has no counts");
  return *counts;
}

std::vector<FieldIds> fields_of(EagerTables& tables, const std::vector<const Ids*>& given) {
  std::vector<FieldIds> fields;
  fields.reserve(given.size());
  for (const Ids* ids : given) fields.push_back(ids->given.of(table_of(tables, ids->table)));
  return fields;
}

// The fields fill each array from left to right, and then go on to the next.
template <typename Array, typename T = Array::Scalar>
std::vector<MatrixView<T>> share_columns(std::span<const FieldIds> fields,
                                         const std::vector<Array>& arrays) {
  std::vector<MatrixView<T>> matrices;
  for (const Array& array : arrays) {
    const size_t cols = array.shape(1);
    const bool many = array.shape(0) > 1;
    if ((array.size() > 0 && cols > 1 && array.stride(1) != 1) || (many && array.stride(0) < 0)) {
      invalid("the values of each row must be side by side");
    }
    const MatrixView<T> whole = {array.data(), array.shape(0), cols,
                                 many ? static_cast<size_t>(array.stride(0)) : cols};
    for (size_t col = 0; col < cols; col += matrices.back().cols) {
      if (matrices.size() == fields.size()) invalid("the arrays are wider than the fields");
      matrices.push_back(
          whole.col_range(col, std::min(cols, col + fields[matrices.size()].table->dim())));
    }
  }
  if (matrices.size() < fields.size()) invalid("the arrays are narrower than the fields");
  return matrices;
}

// Tables, a factor for their learning rates, and an optimizer's settings or "" for their own.
using StepGroup = std::tuple<std::vector<size_t>, double, std::string>;

void step_groups(EagerTables& tables, const std::vector<StepGroup>& groups) {
  std::vector<TableStep> steps;
  for (const auto& [numbers, rate, settings] : groups) {
    std::optional<Optimizer> optimizer;
    if (!settings.empty()) optimizer.emplace(Json::parse(settings), OptimizerUse::table);
    for (const size_t number : numbers)
      steps.push_back({&table_of(tables, number), rate, optimizer});
  }
  tables.step(steps);
}

std::pair<Numpy<Key>, Numpy<float>> copy_gradients(EagerTables& tables, size_t table) {
  Buffer<Key> keys;
  Buffer<float> sums;
  without_gil([&] {
    tables.visit_gradients(table_of(tables, table), false,
                           [&](auto parts, std::span<float> values) {
                             for (const KeyPart& part : parts) keys.append(part.keys);
                             sums.append(values);
                           });
  });
  return {to_numpy(std::move(keys)), to_numpy(std::move(sums))};
}

void replace_gradients(EagerTables& tables, size_t table, const Flat<float>& given) {
  tables.visit_gradients(table_of(tables, table), true, [&](auto, std::span<float> values) {
    if (values.size() != given.size()) invalid("the gradients changed while they were edited");
    std::copy_n(given.data(), given.size(), values.begin());
  });
}

template <typename T>
std::vector<MatrixView<T>> device_columns(std::span<const FieldIds> fields,
                                          const std::vector<DeviceRows<T>>& arrays) {
  const int wanted =
      std::string_view(device_kind()) == "cuda" ? nb::device::cuda::value : nb::device::cpu::value;
  for (const DeviceRows<T>& array : arrays) {
    if (array.device_type() != wanted) invalid("the arrays are not on the store's device");
  }
  return share_columns(fields, arrays);
}

void bind_device(nb::class_<EagerTables>& store) {
  store.def(
      "lookup_on_device",
      [](EagerTables& self, const std::vector<const Ids*>& ids, Access access,
         const std::vector<DeviceRows<float>>& outputs, uintptr_t stream) {
        const std::vector<FieldIds> fields = fields_of(self, ids);
        self.lookup(fields, access, device_columns(fields, outputs), stream);
      },
      nb::arg("ids"), nb::arg("access"), nb::arg("outputs").noconvert(), nb::arg("stream"),
      WithoutGil());
  store.def(
      "add_gradients_on_device",
      [](EagerTables& self, const std::vector<const Ids*>& ids,
         const std::vector<DeviceRows<const float>>& gradients, uintptr_t stream) {
        const std::vector<FieldIds> fields = fields_of(self, ids);
        self.add_gradients(fields, device_columns(fields, gradients), stream);
      },
      WithoutGil());
  store.def(
      "sums_on_device",
      [](EagerTables& self, size_t table) { return self.sums_on_device(table_of(self, table)); },
      WithoutGil());
  store.def(
      "read_gradients_on_device",
      [](EagerTables& self, size_t number, const DeviceRows<float>& sums, uintptr_t stream) {
        const FieldIds field = {&table_of(self, number)};
        self.read_gradients(*field.table, device_columns<float>({&field, 1}, {sums})[0], stream);
      },
      nb::arg("table"), nb::arg("sums").noconvert(), nb::arg("stream"), WithoutGil());
  store.def(
      "write_gradients_on_device",
      [](EagerTables& self, size_t number, const DeviceRows<const float>& sums, uintptr_t stream) {
        const FieldIds field = {&table_of(self, number)};
        self.write_gradients(*field.table, device_columns<const float>({&field, 1}, {sums})[0],
                             stream);
      },
      WithoutGil());
}

void bind_training(nb::class_<EagerTables>& store) {
  store.def(
      "lookup",
      [](EagerTables& self, const std::vector<const Ids*>& ids, Access access,
         const std::vector<SpacedRows<float>>& outputs) {
        const std::vector<FieldIds> fields = fields_of(self, ids);
        self.lookup(fields, access, share_columns(fields, outputs));
      },
      WithoutGil());
  store.def(
      "add_gradients",
      [](EagerTables& self, const std::vector<const Ids*>& ids,
         const std::vector<SpacedRows<const float>>& gradients) {
        const std::vector<FieldIds> fields = fields_of(self, ids);
        self.add_gradients(fields, share_columns(fields, gradients));
      },
      WithoutGil());
  store.def(
      "prefetch",
      [](EagerTables& self, const std::vector<const Ids*>& ids) {
        self.prefetch(fields_of(self, ids));
      },
      WithoutGil());
  store.def(
      "share_gradients",
      [](EagerTables& self, const std::vector<size_t>& numbers, float factor) {
        std::vector<Table*> tables;
        tables.reserve(numbers.size());
        for (const size_t number : numbers) tables.push_back(&table_of(self, number));
        self.share_gradients(tables, factor);
      },
      WithoutGil());
  store.def("gradients", &copy_gradients);
  store.def("replace_gradients", &replace_gradients, WithoutGil());
  store.def(
      "drop_gradients",
      [](EagerTables& self, size_t table) { self.drop_gradients(table_of(self, table)); },
      WithoutGil());
  store.def("step", nb::overload_cast<>(&EagerTables::step), WithoutGil());
  store.def("step_groups", &step_groups, WithoutGil());
}

void bind_contents(nb::class_<EagerTables>& store) {
  store.def(
      "assign",
      [](EagerTables& self, int64_t table, const Vector<const Key>& keys,
         const Rows<const float>& rows) {
        self.assign(contents_of(self, table), span_of(keys), matrix_of(rows));
      },
      WithoutGil());
  store.def(
      "remove",
      [](EagerTables& self, size_t table, const Vector<const Key>& keys) {
        self.remove(table_of(self, table), span_of(keys));
      },
      WithoutGil());
  store.def(
      "cursor",
      [](EagerTables& self, int64_t number) {
        Table& table = contents_of(self, number);
        const std::scoped_lock lock(self.store());
        return std::make_shared<KeyCursor>(table);
      },
      WithoutGil());
  store.def(
      "read_present",
      [](EagerTables& self, int64_t table, const Vector<Key>& keys, const Rows<float>& out) {
        return self.read_present(contents_of(self, table), span_of(keys), matrix_of(out));
      },
      WithoutGil());
}

void bind_ages(nb::class_<EagerTables>& store) {
  store.def("ages", [](EagerTables& self, int64_t table, const Vector<const Key>& keys) {
    Buffer<int64_t> ages(keys.size());
    without_gil([&] { self.read_ages(contents_of(self, table), span_of(keys), ages); });
    return to_numpy(std::move(ages));
  });
  store.def(
      "prepare_ages",
      [](EagerTables& self, size_t table, uint64_t steps) {
        self.prepare_ages(table_of(self, table), steps);
      },
      WithoutGil());
  store.def(
      "set_ages",
      [](EagerTables& self, int64_t table, const Vector<const Key>& keys,
         const Vector<const int64_t>& ages) {
        self.write_ages(contents_of(self, table), span_of(keys), span_of(ages));
      },
      WithoutGil());
}

}  // namespace

void bind_rows(nb::module_& module) {
  nb::enum_<Access>(module, "Access")
      .value("read", Access::read)
      .value("preview", Access::preview)
      .value("train", Access::train);
  nb::class_<KeyCursor>(module, "KeyCursor").def("next", [](KeyCursor& self, size_t count) {
    return to_numpy(without_gil([&] { return self.next(count); }));
  });
  nb::class_<Ids>(module, "Ids")
      .def(nb::init<size_t, Flat<int64_t>, const std::optional<Flat<int64_t>>&,
                    std::optional<Flat<float>>, const std::string&, std::optional<int64_t>,
                    std::optional<uint64_t>>(),
           nb::arg("table"), nb::arg("keys"), nb::arg("offsets") = nb::none(),
           nb::arg("weights") = nb::none(), nb::arg("pool") = "sum",
           nb::arg("padding") = nb::none(), nb::arg("bound") = nb::none());
  auto store = nb::borrow<nb::class_<EagerTables>>(nb::type<EagerTables>());
  bind_training(store);
  bind_device(store);
  bind_contents(store);
  bind_ages(store);
}

}  // namespace embertide
