#include <nanobind/stl/pair.h>

#include <mutex>

#include "common.h"
#include "embertide/embedding/eager_tables.h"
#include "embertide/store/key_cursor.h"
#include "embertide/store/snapshot.h"

namespace embertide {
namespace {

// A call's ids, which the Python front has already made contiguous.
class Ids {
 public:
  Ids(Vector<const Key> keys, const std::optional<Vector<const int64_t>>& offsets,
      std::optional<Vector<const float>> weights, const std::string& pooling)
      : keys_(std::move(keys)), weights_(std::move(weights)), pooling_(parse_pooling(pooling)) {
    if (offsets) offsets_ = checked_offsets(span_of(*offsets), keys_.size());
  }

  FieldIds of(Table& table) const {
    return {&table, span_of(keys_), offsets_,
            weights_ ? span_of(*weights_) : std::span<const float>(), pooling_};
  }

 private:
  Vector<const Key> keys_;
  Buffer<uint32_t> offsets_;
  std::optional<Vector<const float>> weights_;
  Pooling pooling_;
};

// Python names a table by its number, so it never holds a pointer that could outlive the store.
Table& table_of(EagerTables& tables, size_t number) {
  const std::scoped_lock lock(tables.store());
  return *tables.store().tables().at(number);
}

void save(EagerTables& tables, const std::string& folder) {
  const std::scoped_lock lock(tables.store());
  FolderWriter writer(local_file_system(), folder, "store");
  commit_store(tables.store(), writer, Json::object({}));
}

std::string statistics(Store& store) {
  size_t memory_keys = 0;
  size_t disk_keys = 0;
  size_t disk_bytes = 0;
  size_t index_bytes = 0;
  for (Tiers* tiers : store.residence().tiers()) {
    memory_keys += tiers->pool().used();
    disk_keys += tiers->disk_keys;
    for (const auto& [serial, segment] : tiers->log().segments()) {
      disk_bytes += segment->format.file_bytes(segment->records);
      index_bytes += segment->live.words.size() * sizeof(uint64_t);
    }
  }
  for (const Table* table : store.context().tables) {
    if (table != nullptr) index_bytes += table->disk_index.bytes();
  }
  const TierStats& stats = store.context().disk.stats;
  return Json::object({{"budget", store.budget().bytes()},
                       {"keys_in_memory", memory_keys},
                       {"keys_on_disk", disk_keys},
                       {"disk_bytes", disk_bytes},
                       {"disk_index_bytes", index_bytes},
                       {"memory_hits", stats.memory_hits},
                       {"disk_hits", stats.disk_hits},
                       {"fetched_ahead", stats.fetched_ahead},
                       {"bytes_written", stats.bytes_written},
                       {"disk_wait_seconds", stats.wait_seconds}})
      .dump();
}

// Checks a saved folder's checksums, and returns its manifest's content.
std::string read_manifest(const std::string& folder, bool verify) {
  const FolderReader reader(local_file_system(), folder);
  if (verify) verify_store(reader);
  if (verify && reader.content().has("network")) {
    const Json blob = reader.content()["network"]["weights"];
    Buffer<std::byte> weights(blob["bytes"].integer());
    reader.read_blob(blob, {weights});
  }
  return reader.content().dump();
}

void bind_lifetime(nb::class_<EagerTables>& store) {
  store.def("__init__", [](EagerTables* self, const StoreOptions& options) {
    new (self) EagerTables(std::make_shared<Store>(options));
  });
  store.def_static(
      "load",
      [](const std::string& folder, const StoreOptions& options) {
        const FolderReader reader(local_file_system(), folder);
        return std::make_shared<EagerTables>(read_store(reader, options));
      },
      WithoutGil());
  store.def("save", &save, WithoutGil());
  store.def_prop_ro("seed", [](EagerTables& self) { return self.store().seed(); });
  store.def_prop_ro("threads", [](EagerTables& self) { return self.store().threads().threads(); });
}

void bind_tables(nb::class_<EagerTables>& store) {
  const auto locked = [&store]<typename... Args>(const char* name, auto (*body)(Store&, Args...)) {
    store.def(
        name,
        [body](EagerTables& self, Args... args) {
          const std::scoped_lock lock(self.store());
          return body(self.store(), args...);
        },
        WithoutGil());
  };
  locked("statistics", &statistics);
  locked("reserve", +[](Store& self, size_t outside, size_t rows) { self.reserve(outside, rows); });
  locked("steps", +[](Store& self) { return self.steps(); });
  locked(
      "add_table", +[](Store& self, const std::string& settings) {
        return self.add_table(Json::parse(settings)).number() / 2;
      });
  locked("table_count", +[](Store& self) { return self.tables().size(); });
  locked(
      "table_settings",
      +[](Store& self, size_t table) { return self.tables().at(table)->settings().json.dump(); });
  locked("table_size", +[](Store& self, size_t table) { return self.tables().at(table)->size(); });
}

void bind_rows(nb::class_<EagerTables>& store) {
  store.def(
      "lookup",
      [](EagerTables& self, size_t table, const Ids& ids, bool train, const Rows<float>& out) {
        self.lookup(ids.of(table_of(self, table)), train ? Access::train : Access::read,
                    matrix_of(out));
      },
      WithoutGil());
  store.def(
      "add_gradients",
      [](EagerTables& self, size_t table, const Ids& ids, const Rows<const float>& gradients) {
        self.add_gradients(ids.of(table_of(self, table)), matrix_of(gradients));
      },
      WithoutGil());
  store.def("step", &EagerTables::step, WithoutGil());
  store.def(
      "assign",
      [](EagerTables& self, size_t table, const Vector<const Key>& keys,
         const Rows<const float>& rows) {
        self.assign(table_of(self, table), span_of(keys), matrix_of(rows));
      },
      WithoutGil());
  store.def(
      "remove",
      [](EagerTables& self, size_t table, const Vector<const Key>& keys) {
        self.remove(table_of(self, table), span_of(keys));
      },
      WithoutGil());
  store.def("prefetch",
            [](EagerTables& self, const std::vector<std::pair<size_t, Vector<const Key>>>& coming) {
              const nb::gil_scoped_release release;
              std::vector<FieldIds> fields;
              fields.reserve(coming.size());
              for (const auto& [table, keys] : coming)
                fields.push_back({&table_of(self, table), span_of(keys)});
              self.prefetch(fields);
            });
  store.def(
      "cursor",
      [](EagerTables& self, size_t number) {
        const std::scoped_lock lock(self.store());
        return std::make_shared<KeyCursor>(*self.store().tables().at(number));
      },
      WithoutGil());
  store.def(
      "read_present",
      [](EagerTables& self, size_t table, const Vector<Key>& keys, const Rows<float>& out) {
        return self.read_present(table_of(self, table), span_of(keys), matrix_of(out));
      },
      WithoutGil());
}

}  // namespace

void bind_store(nb::module_& module) {
  nb::class_<StoreOptions>(module, "StoreOptions")
      .def("__init__", [](StoreOptions* self, uint64_t seed, size_t threads, size_t memory,
                          size_t outside, const std::string& path) {
        new (self) StoreOptions{seed, threads, {memory, outside}, {path}};
      });
  nb::class_<KeyCursor>(module, "KeyCursor").def("next", [](KeyCursor& self, size_t count) {
    return to_numpy(without_gil([&] { return self.next(count); }));
  });
  nb::class_<Ids>(module, "Ids")
      .def(nb::init<Vector<const Key>, const std::optional<Vector<const int64_t>>&,
                    std::optional<Vector<const float>>, const std::string&>(),
           nb::arg("keys"), nb::arg("offsets").none(), nb::arg("weights").none(), nb::arg("pool"));
  nb::class_<EagerTables> store(module, "Store");
  bind_lifetime(store);
  bind_tables(store);
  bind_rows(store);

  module.def(
      "check_replaceable",
      [](const std::string& folder, const std::string& kind) {
        check_replaceable(local_file_system(), folder, kind);
      },
      WithoutGil());
  module.def("read_manifest", &read_manifest, WithoutGil());
  module.def("is_own_file", &is_own_file);
}

}  // namespace embertide
