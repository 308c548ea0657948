#include "embertide/base/trace.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/tuple.h>

#include <mutex>

#include "common.h"
#include "embertide/base/loop_record.h"
#include "embertide/compute/peak.h"
#include "embertide/embedding/eager_tables.h"

namespace embertide {
namespace {

// A row for each span: its stage, its beginning and its end.
Numpy<int64_t> take_spans() {
  const Buffer<TracedSpan> spans = take_trace();
  Buffer<int64_t> values;
  for (const auto& [stage, begin, end] : spans) values.append(std::array{stage, begin, end});
  return to_numpy(std::move(values), {spans.size(), 3});
}

// For each loop: its thread, its file and function, the time before it, and each task's time.
auto take_loops() {
  std::vector<std::tuple<size_t, std::string, std::string, int64_t, std::vector<int64_t>>> loops;
  for (auto& [thread, site, before, tasks] : take_loop_record()) {
    loops.emplace_back(thread, site.file, site.function, before, std::move(tasks));
  }
  return loops;
}

std::map<std::string, uint64_t> tallied() {
  const auto of = [](Tally kind) { return tallies[static_cast<size_t>(kind)].load(); };
  return {{"ids", of(Tally::ids)},
          {"distinct_keys", of(Tally::distinct_keys)},
          {"deduplicated_ids", of(Tally::deduplicated_ids)},
          {"product_operations", of(Tally::product_operations)},
          {"product_nanoseconds", of(Tally::product_nanoseconds)}};
}

std::map<std::string, size_t> memory_parts(EagerTables& tables) {
  Store& store = tables.store();
  const std::scoped_lock lock(store);
  std::map<std::string, size_t> parts = {{"rows", 0}, {"indexes", 0}};
  for (Tiers* tiers : store.residence().tiers()) {
    parts["rows"] += tiers->pool().slots() * tiers->pool().slot_bytes();
  }
  for (const Table* table : store.context().tables) {
    if (table != nullptr) parts["indexes"] += table->index.bytes() + table->disk_index.bytes();
  }
  return parts;
}

double peak_rate_of(EagerTables& tables) {
  Store& store = tables.store();
  const std::scoped_lock lock(store);
  return store.device() != nullptr ? peak_rate(*store.device()) : peak_rate(store.threads());
}

}  // namespace

void bind_trace(nb::module_& module) {
  nb::enum_<Stage>(module, "Stage")
      .value("forward", Stage::forward)
      .value("backward", Stage::backward)
      .value("weights", Stage::weights)
      .value("lookup", Stage::lookup)
      .value("update", Stage::update)
      .value("input", Stage::input)
      .value("device", Stage::device)
      .value("disk", Stage::disk)
      .value("communication", Stage::communication);
  module.def("start_trace", &start_trace);
  module.def("tracing", &tracing);
  module.def("take_spans", &take_spans);
  module.def("start_loop_record", &start_loop_record);
  module.def("take_loops", &take_loops);
  module.def("tallied", &tallied);
  module.def("memory_parts", &memory_parts, WithoutGil());
  module.def("peak_rate", &peak_rate_of, WithoutGil());
}

}  // namespace embertide
