#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>

#include <mutex>

#include "common.h"
#include "embertide/base/claim.h"
#include "embertide/cuda/open.h"
#include "embertide/embedding/eager_tables.h"
#include "embertide/serve/export_folder.h"
#include "embertide/store/saved/attachments.h"
#include "embertide/store/saved/snapshot.h"

namespace embertide {
namespace {

// The attachment is an adaptor's blob, with the rest of its model. It is committed with the tables.
void save(EagerTables& tables, const std::string& folder,
          const std::optional<Vector<const uint8_t>>& attachment) {
  const std::scoped_lock lock(tables.store());
  save_store(tables.store(), local_file_system(), folder, "store", [&](FolderWriter& writer) {
    if (!attachment) return Json::object({});
    return Json::object({{"attachment", writer.write_blob({std::as_bytes(span_of(*attachment))})}});
  });
}

Buffer<uint8_t> read_blob(const FolderReader& reader, const Json& entry) {
  Buffer<uint8_t> bytes(entry["bytes"].integer());
  reader.read_blob(entry, {std::as_writable_bytes(std::span(bytes))});
  return bytes;
}

Buffer<uint8_t> read_adaptors_blob(const FolderReader& reader) {
  const Json& content = reader.content();
  return content.has("attachment") ? read_blob(reader, content["attachment"]) : Buffer<uint8_t>();
}

std::pair<std::shared_ptr<EagerTables>, Numpy<uint8_t>> load(const std::string& folder,
                                                             const StoreOptions& options) {
  Buffer<uint8_t> attachment;
  auto tables = without_gil([&] {
    const FolderReader reader(local_file_system(), folder);
    attachment = read_adaptors_blob(reader);
    return std::make_shared<EagerTables>(read_store(reader, options));
  });
  return {std::move(tables), to_numpy(std::move(attachment))};
}

Json device_statistics(Store& store) {
  const DeviceTier* tier = store.device_tier();
  if (tier == nullptr) return Json::object({});
  return Json::object({{"device", store.device()->description()},
                       {"device_budget", tier->bytes()},
                       {"keys_on_device", tier->rows()},
                       {"device_hits", tier->stats().hits},
                       {"device_misses", tier->stats().misses},
                       {"device_fetched_ahead", tier->stats().fetched_ahead},
                       {"device_written_back", tier->stats().written_back},
                       {"device_launches", store.device()->counts.launches.load()},
                       {"device_replays", store.device()->counts.replays.load()},
                       {"device_waits", store.device()->counts.waits.load()},
                       {"device_bytes_to_host", store.device()->counts.bytes_to_host.load()},
                       {"device_allocations", store.device()->counts.allocations.load()}});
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
  const Json host = Json::object({{"budget", store.budget().bytes()},
                                  {"keys_in_memory", memory_keys},
                                  {"keys_on_disk", disk_keys},
                                  {"disk_bytes", disk_bytes},
                                  {"disk_index_bytes", index_bytes},
                                  {"memory_hits", stats.memory_hits},
                                  {"disk_hits", stats.disk_hits},
                                  {"fetched_ahead", stats.fetched_ahead},
                                  {"disk_reads", stats.reads},
                                  {"bytes_read", stats.bytes_read},
                                  {"bytes_written", stats.bytes_written},
                                  {"disk_wait_seconds", stats.wait_seconds}});
  return Json::array({host, device_statistics(store)}).dump();
}

// A saved folder's manifest's content. With `verify`, it first checks all of the folder's
// checksums.
std::string read_manifest(const std::string& folder, bool verify) {
  const FolderReader reader(local_file_system(), folder);
  if (verify) {
    (reader.content().has("store") ? verify_store : verify_export)(reader);
    read_adaptors_blob(reader);
    verify_attachments(reader);
    if (reader.content().has("network")) read_blob(reader, reader.content()["network"]["weights"]);
  }
  return reader.content().dump();
}

void bind_lifetime(nb::class_<EagerTables>& store) {
  store.def_static("create", [](const StoreOptions& options) {
    return std::make_shared<EagerTables>(std::make_shared<Store>(options));
  });
  store.def_static("load", &load);
  store.def("save", &save, nb::arg("folder"), nb::arg("attachment") = nb::none(), WithoutGil());
  store.def("borrow_threads", [](EagerTables& self, const std::string& library) {
    self.store().threads().borrow_threads(library.c_str());
  });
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
        return self.add_table(Json::parse(settings)).place();
      });
  locked("table_count", +[](Store& self) { return self.tables().size(); });
  locked(
      "table_settings",
      +[](Store& self, size_t table) { return self.tables().at(table)->settings().json.dump(); });
  locked("table_size", +[](Store& self, size_t table) { return self.tables().at(table)->size(); });
  locked(
      "row_values", +[](Store& self, size_t table) {
        return self.tables().at(table)->settings().layout.values();
      });
  locked("clock", +[](Store& self, size_t table) { return self.tables().at(table)->clock; });
  locked(
      "set_clock",
      +[](Store& self, size_t table, uint64_t clock) { self.tables().at(table)->clock = clock; });
}

// Python says when a lock ends, since a traceback can keep its object alive.
struct HeldLock {
  std::unique_ptr<PathLock> lock;
};

void bind_locks(nb::module_& module) {
  nb::class_<HeldLock>(module, "Lock")
      .def("close", [](HeldLock& self) { self.lock.reset(); })
      .def_prop_ro("held", [](const HeldLock& self) { return self.lock != nullptr; });
  // Unlike a string, a path need not be UTF-8.
  module.def(
      "lock_folder",
      [](const std::filesystem::path& folder) {
        return HeldLock{local_file_system().lock(folder, LockMode::exclusive)};
      },
      nb::sig("def lock_folder(folder: str, /) -> Lock"));
  module.def(
      "claim_folder",
      [](const std::filesystem::path& folder) {
        return HeldLock{claim_folder(local_file_system(), folder)};
      },
      nb::sig("def claim_folder(folder: str, /) -> Lock"));
}

}  // namespace

void bind_store(nb::module_& module) {
  nb::class_<StoreOptions>(module, "StoreOptions")
      .def("__init__",
           [](StoreOptions* self, uint64_t seed, size_t threads, size_t memory, size_t outside,
              const std::string& path) {
             new (self) StoreOptions{seed, threads, {memory, outside}, {path}};
           })
      .def("use_device",
           [](StoreOptions& self, size_t index, size_t memory, uint8_t precision) {
             self.device = open_device(index, static_cast<Precision>(precision));
             self.device_memory = memory;
           })
      .def("shard", [](StoreOptions& self, std::shared_ptr<Communicator> communicator) {
        self.communicator = std::move(communicator);
      });
  nb::class_<EagerTables> store(module, "Store");
  bind_lifetime(store);
  bind_tables(store);
  bind_locks(module);

  module.def(
      "check_replaceable",
      [](const std::string& folder, const std::string& kind) {
        check_replaceable(local_file_system(), folder, kind);
      },
      WithoutGil());
  module.def("read_manifest", &read_manifest, WithoutGil());
  module.def("row_bytes", [](const std::string& settings) {
    return TableSettings(Json::parse(settings)).row_width() * sizeof(float);
  });
  module.def("device_kind", &device_kind);
  module.def("device_count", &device_count);
  module.def("device_ids", &device_ids);
  module.def("is_own_file", &is_own_file);
}

}  // namespace embertide
