#include "embertide/store/store.h"

#include <optional>

#include "embertide/base/error.h"

namespace embertide {

Store::Store(const StoreOptions& options) : seed_(options.seed), threads_(options.threads) {}

RowPool& Store::pool_of_width(size_t width) {
  for (const auto& pool : pools_) {
    if (pool->width() == width) return *pool;
  }
  return *pools_.emplace_back(std::make_unique<RowPool>(width));
}

Table& Store::add_table(const Json& settings) {
  TableSettings parsed(settings);
  if (const auto found = by_name_.find(parsed.name); found != by_name_.end()) {
    const std::string existing = found->second->settings().json.dump();
    if (existing == settings.dump()) return *found->second;
    invalid("table ", in_quotes(parsed.name), " exists already, with other settings: ", existing);
  }
  if (tables_.size() == max_tables) invalid("a store holds at most ", max_tables, " tables");
  RowPool& pool = pool_of_width(parsed.row_width());
  const auto number = static_cast<uint16_t>(tables_.size());
  Table& table =
      *tables_.emplace_back(std::make_unique<Table>(std::move(parsed), number, seed_, pool));
  by_name_[table.name()] = &table;
  return table;
}

Table& Store::table(const std::string& name) {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) invalid("the store has no table ", in_quotes(name));
  return *found->second;
}

ThreadPool& Store::threads_for(std::span<const KeyPart> parts) {
  size_t keys = 0;
  for (const KeyPart& part : parts) keys += part.keys.size();
  return threads_.for_items(keys);
}

void Store::resolve(std::span<KeyPart> parts, Access access) {
  ThreadPool& threads = threads_for(parts);
  std::vector<size_t> missing(parts.size());
  threads.run(parts.size(), [&](size_t i) {
    if (parts[i].layout == parts[i].table->layout()) return;
    missing[i] = parts[i].table->index().find(parts[i].keys, parts[i].slots);
  });
  if (access == Access::read) return;

  // Pools are shared and may move as they grow, so slots are handed out between two loops.
  std::vector<size_t> first(parts.size());
  fresh_.clear();
  for (size_t i = 0; i < parts.size(); ++i) {
    first[i] = fresh_.size();
    parts[i].table->pool().allocate(missing[i], fresh_.extend(missing[i]), threads_);
  }
  threads.run(fresh_.empty() ? 0 : parts.size(), [&](size_t i) {
    if (missing[i] > 0) create_rows(parts[i], &fresh_[first[i]]);
  });
  for (KeyPart& part : parts) part.layout = part.table->layout();
}

void Store::create_rows(const KeyPart& part, const Slot* fresh) const {
  Table& table = *part.table;
  const Slot* next = fresh;
  for (size_t i = 0; i < part.keys.size(); ++i) {
    if (part.slots[i] != no_row) continue;
    part.slots[i] = *next++;
    table.index().prefetch(part.keys[i]);
    table.initialise(part.keys[i], table.pool().row(part.slots[i]));
    table.pool().header(part.slots[i]).key = part.keys[i];
  }
  for (; fresh != next; ++fresh) table.insert(table.pool().header(*fresh).key, *fresh, steps_);
}

void Store::validate(std::span<const KeyPart> parts) {
  if (steps_ == max_steps) invalid("a store takes at most ", max_steps, " steps");
  threads_for(parts).run(parts.size(), [&](size_t i) {
    const KeyPart& part = parts[i];
    const size_t dim = part.table->dim();
    if (kernels().dense.within(part.gradients, part.keys.size() * dim, max_gradient)) return;
    size_t bad = 0;
    while (kernels().dense.within(part.gradients + bad * dim, dim, max_gradient)) ++bad;
    invalid("the gradient of key ", static_cast<int64_t>(part.keys[bad]), " in table ",
            in_quotes(part.table->name()), " is NaN, infinite or beyond ", max_gradient,
            "; the step was refused whole, and no row changed");
  });
}

void Store::apply(std::span<const KeyPart> parts) {
  ++steps_;
  std::vector<std::optional<Update>> updates(tables_.size());
  for (const KeyPart& part : parts) {
    Table& table = *part.table;
    if (updates[table.number()]) continue;
    table.set_clock(table.clock() + 1);
    updates[table.number()] = table.settings().optimizer.at(table.clock());
  }
  threads_for(parts).run(parts.size(), [&](size_t i) {
    const KeyPart& part = parts[i];
    RowPool& pool = part.table->pool();
    kernels().sparse.update_rows(
        *updates[part.table->number()], pool.rows(), part.slots,
        packed_matrix(part.gradients, part.keys.size(), part.table->dim()));
    RowHeader* headers = &pool.header(0);
    const uint64_t step = steps_ & max_steps;
    const std::span<const Slot> slots(part.slots, part.keys.size());
    for (size_t k = 0; k < slots.size(); ++k) {
      if (k + 32 < slots.size()) __builtin_prefetch(headers + slots[k + 32]);
      headers[slots[k]].step = step & max_steps;
    }
  });
}

void Store::remove(std::span<const KeyPart> parts) {
  for (const KeyPart& part : parts) {
    for (const Slot slot : std::span(part.slots, part.keys.size())) {
      if (slot != no_row) part.table->erase(slot);
    }
  }
}

}  // namespace embertide
