#include "embertide/store/store.h"

#include <optional>

#include "embertide/base/error.h"

namespace embertide {
namespace {

void remove_rows(const KeyPart& part) {
  for (const Slot slot : part.slot_span()) {
    if (slot != no_row) part.table->tiers().remove(slot);
  }
}

bool is_lookup(Access access) { return access != Access::update && access != Access::assign; }

DiskOptions own_disk(const StoreOptions& options) {
  DiskOptions disk = options.disk;
  if (options.communicator) {
    disk.rank = options.communicator->rank();
    disk.ranks = options.communicator->ranks();
  }
  return disk;
}

}  // namespace

Store::Store(const StoreOptions& options)
    : seed_(options.seed),
      communicator_(options.communicator),
      device_(options.device),
      threads_(options.threads),
      budget_(options.budget),
      disk_(own_disk(options), budget_.io_bytes()),
      context_{threads_, disk_},
      residence_(context_, budget_) {
  // A whole process is judged by reserve(), which can name all that it needs.
  if (options.budget.outside == 0) budget_.fit(context_, {}, {});
  if (budget_.given()) disk_.check_volume();
  if (device_)
    device_tier_ = std::make_unique<DeviceTier>(*device_, options.device_memory, threads_);
  context_.device = device_tier_.get();
}

void Store::reserve(size_t outside, size_t batch_rows) {
  budget_.set_outside(outside);
  const auto fit = [this](size_t keys_a_table) {
    std::vector<size_t> demand(residence_.tiers().size());
    for (const Table& table : owned_) demand[residence_.place_of(table)] += keys_a_table;
    budget_.fit(context_, residence_.tiers(), demand);
  };
  // Batches repeat ids, so only a hopeless budget is refused, but with a figure that fits any
  // batch.
  try {
    fit(batch_rows / 8);
  } catch (const Error&) {
    fit(batch_rows);
    throw;
  }
}

Table& Store::make_table(TableSettings settings) {
  Tiers& tiers = residence_.tiers_of_width(settings.row_width());
  const auto number = static_cast<uint16_t>(context_.tables.size());
  Table& table = owned_.emplace_back(std::move(settings), number, seed_, tiers);
  ++context_.table_count;
  if (table.ages.limited()) context_.expiring.push_back(&table);
  return *context_.tables.emplace_back(&table);
}

Table& Store::add_table(const Json& settings) {
  const TableSettings parsed(settings);
  if (const auto found = by_name_.find(parsed.name); found != by_name_.end()) {
    const std::string existing = found->second->settings().json.dump();
    if (existing == settings.dump()) return *found->second;
    invalid("table ", in_quotes(parsed.name), " exists already, with other settings: ", existing);
  }
  if (tables_.size() == max_tables) invalid("a store holds at most ", max_tables, " tables");
  Table& table = make_table(parsed);
  if (parsed.min_count > 1) {
    table.counts = &make_table(parsed.for_counts());
  } else {
    context_.tables.push_back(nullptr);
  }
  by_name_[table.name()] = &table;
  return *tables_.emplace_back(&table);
}

Table& Store::table(const std::string& name) {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) invalid("the store has no table ", in_quotes(name));
  return *found->second;
}

// The parts, and after them, in order, the same keys in the counts of each that has those.
std::vector<KeyPart> Store::with_counts(std::span<const KeyPart> parts) {
  std::vector<KeyPart> all(parts.begin(), parts.end());
  count_slots_.clear();
  for (const KeyPart& part : parts) {
    if (part.table->counts == nullptr) continue;
    count_slots_.reserve(key_count(parts));
    all.push_back({.table = part.table->counts,
                   .keys = part.keys,
                   .slots = count_slots_.extend(part.keys.size())});
  }
  return all;
}

void Store::resolve(std::span<KeyPart> parts, Access access, Side reader) {
  const bool on_device = device_ && (reader == Side::device || access == Access::update);
  if (on_device) device_tier_->fit(parts);
  const bool counted = access == Access::train || access == Access::assign;
  if (!communicator_ && is_lookup(access)) tally_keys(parts);
  const std::vector<KeyPart> all =
      counted ? with_counts(parts) : std::vector(parts.begin(), parts.end());
  for (KeyPart& part : parts) part.layout = 0;
  std::vector<size_t> missing = residence_.bring_in(all, access != Access::update);
  for (size_t i = 0; i < all.size(); ++i) drop_expired(all[i], missing[i]);

  const std::vector<size_t> left =
      gate(parts, std::span(all).subspan(parts.size()), access, missing);
  create_missing(parts, missing);
  for (size_t i = 0; i < parts.size(); ++i) {
    if (left[i] == 0) parts[i].layout = parts[i].table->layout;
  }
  if (device_ && !on_device) device_tier_->bring_back(parts, access == Access::assign);
}

// Leaves in `missing` the rows to make for each part, and returns how many keys stay without one.
std::vector<size_t> Store::gate(std::span<const KeyPart> parts, std::span<const KeyPart> counts,
                                Access access, std::span<size_t> missing) {
  const bool creates = access != Access::read && access != Access::preview;
  std::vector<size_t> left(parts.size());
  for (size_t i = 0, next = 0; i < parts.size(); ++i) {
    const bool gated = parts[i].table->counts != nullptr;
    if (gated && access == Access::train) admit(parts[i], counts[next++], missing[i]);
    if (gated && access == Access::assign) remove_rows(counts[next++]);
    if (!creates || (gated && access != Access::assign)) std::swap(left[i], missing[i]);
  }
  return left;
}

void Store::drop_expired(const KeyPart& part, size_t& missing) {
  if (!part.table->ages.limited()) return;
  for (Slot& slot : part.slot_span()) {
    if (slot == no_row || !context_.expired(part.table->pool().header(slot))) continue;
    part.table->tiers().remove(std::exchange(slot, no_row));
    ++missing;
  }
}

void Store::admit(const KeyPart& part, const KeyPart& counts, size_t& missing) {
  if (missing == 0) return;
  std::vector<size_t> seen(part.keys.size());
  for (const uint32_t id : part.ids) ++seen[id - part.first_key];
  RowPool& pool = counts.table->pool();
  for (size_t i = 0; i < part.keys.size(); ++i) {
    if (part.slots[i] != no_row) continue;
    Slot slot = counts.slots[i];
    const size_t total = seen[i] + static_cast<size_t>(*pool.row(slot));
    if (total >= part.table->settings().min_count) {
      if (slot != no_row) counts.table->tiers().remove(slot);
      part.slots[i] = create_row(*part.table, part.keys[i]);
      --missing;
      continue;
    }
    if (slot == no_row) slot = create_row(*counts.table, part.keys[i]);
    *pool.row(slot) = static_cast<float>(total);
    note_change(*counts.table, slot);
  }
}

Slot Store::create_row(Table& table, Key key) {
  Slot slot = no_row;
  table.pool().allocate(1, &slot, threads_);
  table.initialise(key, table.pool().row(slot));
  table.link(slot, {.key = key, .step = steps() & max_steps});
  register_row(table, slot);
  return slot;
}

void Store::register_row(Table& table, Slot slot) {
  table.ages.add(steps(), steps());
  if (table.tiers().spilling()) table.tiers().eviction().admit(slot, false, steps());
}

void Store::create_missing(std::span<const KeyPart> parts, std::span<size_t> missing) {
  // Pools are shared and may move as they grow, so slots are handed out before the parallel loop.
  std::vector<size_t> first(parts.size());
  fresh_.clear();
  for (size_t i = 0; i < parts.size(); ++i) {
    first[i] = fresh_.size();
    parts[i].table->pool().allocate(missing[i], fresh_.extend(missing[i]), threads_);
  }
  if (fresh_.empty()) return;
  threads_.for_items(key_count(parts)).run(parts.size(), [&](size_t i) {
    if (missing[i] > 0) create_rows(parts[i], &fresh_[first[i]]);
  });
  for (size_t i = 0; i < parts.size(); ++i) {
    for (size_t k = 0; k < missing[i]; ++k) register_row(*parts[i].table, fresh_[first[i] + k]);
  }
}

void Store::create_rows(const KeyPart& part, const Slot* fresh) const {
  Table& table = *part.table;
  const Slot* next = fresh;
  for (size_t i = 0; i < part.keys.size(); ++i) {
    if (part.slots[i] != no_row) continue;
    part.slots[i] = *next++;
    table.index.prefetch(part.keys[i]);
    table.initialise(part.keys[i], table.pool().row(part.slots[i]));
    table.pool().header(part.slots[i]).key = part.keys[i];
  }
  for (; fresh != next; ++fresh) {
    table.link(*fresh, {.key = table.pool().header(*fresh).key, .step = steps() & max_steps});
  }
}

void Store::prefetch(std::span<const KeyPart> parts) {
  if (device_ || residence_.any_on_disk()) residence_.hint(with_counts(parts));
  if (device_) device_tier_->fetch_ahead(parts);
}

void Store::apply(std::span<const KeyPart> parts, FunctionRef<Update(const Table&)> update_of,
                  Side gradients) {
  if (steps() == max_steps) invalid("a store takes at most ", max_steps, " steps");
  if (device_) device_tier_->place(parts, false);
  std::vector<Update> updates(context_.tables.size());
  std::vector<bool> ticked(updates.size());
  for (const KeyPart& part : parts) {
    Table& table = *part.table;
    if (ticked[table.number()]) continue;
    ticked[table.number()] = true;
    ++table.clock;
    updates[table.number()] = update_of(table);
  }
  age_rows(parts);
  threads_.for_items(key_count(parts)).run(parts.size(), [&](size_t i) {
    const KeyPart& part = parts[i];
    Table& table = *part.table;
    // Until rows spill, this is the only place where uses are counted.
    const RowUpdates job = {
        .rows = table.pool().rows(),
        .headers = &table.pool().header(0),
        .slots = part.slots,
        .gradients = packed_matrix(part.gradients, part.keys.size(), table.dim()),
        .step = steps(),
        .count_use = !table.tiers().spilling()};
    if (!device_) return kernels().sparse.update_rows(updates[table.number()], job);
    for (const Slot slot : part.slot_span()) {
      if (slot != no_row) job.mark(slot);
    }
  });
  if (device_) device_tier_->update(parts, updates, gradients);
  // Memory is swept for expired rows about once in the shortest lifetime.
  for (Tiers* tiers : residence_.tiers()) {
    uint64_t shortest = max_steps;
    for (const Table* table : context_.expiring) {
      if (&table->tiers() != tiers) continue;
      shortest = std::min(shortest, std::max<uint64_t>(table->settings().expire_after, 16));
    }
    if (shortest < max_steps) tiers->sweep(tiers->pool().slots() / shortest + 1);
  }
}

// Starts the next step, in which the parts' rows count as new.
void Store::age_rows(std::span<const KeyPart> parts) {
  const auto each_row = [parts](const auto& visit) {
    for (const KeyPart& part : parts) {
      for (const Slot slot : part.table->ages.limited() ? part.slot_span() : std::span<Slot>()) {
        if (slot != no_row) visit(*part.table, slot);
      }
    }
  };
  each_row(
      [&](Table& table, Slot slot) { table.ages.remove(table.pool().header(slot).step, steps()); });
  ++context_.steps;
  for (Table* table : context_.expiring) {
    table->ages.advance();
    ++table->layout;
  }
  each_row([&](Table& table, Slot /*slot*/) { table.ages.add(steps(), steps()); });
}

void Store::note_change(Table& table, Slot slot) {
  RowHeader& header = table.pool().header(slot);
  table.ages.remove(header.step, steps());
  header.note_change(steps());
  table.ages.add(steps(), steps());
}

void Store::remove(std::span<const KeyPart> parts) {
  const std::vector<KeyPart> all = with_counts(parts);
  residence_.bring_in(all, false);
  for (const KeyPart& part : all) remove_rows(part);
}

}  // namespace embertide
