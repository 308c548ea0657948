#include "embertide/store/store.h"

#include <functional>
#include <set>

#include "embertide/base/error.h"
#include "embertide/store/admission.h"
#include "embertide/store/change_log.h"
#include "embertide/store/overflow.h"

namespace embertide {
namespace {

void remove_rows(const KeyPart& part) {
  std::vector<Slot> present(part.slots, part.slots + part.keys.size());
  std::erase(present, no_row);
  part.table->tiers().remove(present);
}

// Gives the fresh slots to the keys that have none, in order, and writes their first values.
void initialise_rows(const KeyPart& part, std::span<const Slot> fresh) {
  // Which keys are new cannot be predicted, so they are found without a branch.
  std::vector<uint32_t> places(fresh.size());
  for (uint32_t i = 0, found = 0; found < places.size(); ++i) {
    places[found] = i;
    found += part.slots[i] == no_row ? 1 : 0;
  }
  RowPool& pool = part.table->pool();
  for (size_t i = 0; i < fresh.size(); ++i) {
    const Key key = part.keys[places[i]];
    part.slots[places[i]] = fresh[i];
    part.table->initialise(key, pool.row(fresh[i]));
    pool.header(fresh[i]).key = key;
  }
}

void link_new_rows(Table& table, std::span<const Slot> fresh, uint64_t now) {
  constexpr size_t gap = 12;
  const RowHeader* headers = table.pool().headers();
  for (size_t next = 0; next < fresh.size() + gap; ++next) {
    if (next < fresh.size()) table.index.prefetch(headers[fresh[next]].key);
    if (next < gap) continue;
    const Slot slot = fresh[next - gap];
    table.link(slot, {.key = headers[slot].key, .step = now & max_steps});
  }
  table.tiers().foresight().recall(fresh, false);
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
  // Batches repeat ids, so only a hopeless budget is refused. The second try words the refusal,
  // with a figure that fits any batch.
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

void Store::keep_spellings(SpellingRuns saved) {
  const size_t bytes = Spellings::bytes_within(budget_.bytes());
  spellings_ = std::make_shared<Spellings>(disk_.options(), bytes, std::move(saved));
  context_.spelling_bytes = bytes;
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
  has_halves_ |= parsed.layout.half();
  by_name_[table.name()] = &table;
  return *tables_.emplace_back(&table);
}

Table& Store::table(const std::string& name) {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) invalid("the store has no table ", in_quotes(name));
  return *found->second;
}

// The parts, and then a part of counts, with the same keys, for each whose table has a min_count.
std::vector<KeyPart> Store::with_counts(std::span<const KeyPart> parts) {
  std::vector<KeyPart> all(parts.begin(), parts.end());
  count_slots_.clear();
  for (const KeyPart& part : parts) {
    if (part.table->counts == nullptr) continue;
    if (all.size() == parts.size()) count_slots_.reserve(key_count(parts));
    all.push_back({.table = part.table->counts,
                   .keys = part.keys,
                   .slots = count_slots_.extend(part.keys.size()),
                   .shares_shard = part.shares_shard});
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
  for (KeyPart& part : parts) part.slot_version = 0;
  std::vector<size_t> missing = residence_.bring_in(all, access != Access::update);
  if (!context_.expiring.empty()) drop_expired(all, missing);
  const std::vector<size_t> left = make_rows(all, all.size() - parts.size(), access, missing);
  made_for_update_ = access == Access::update && !std::ranges::all_of(missing, std::logical_not());
  for (size_t i = 0; i < parts.size(); ++i) {
    if (left[i] == 0) parts[i].slot_version = parts[i].table->slot_version;
  }
  if (access != Access::assign) find_kept(parts);
  if (device_ && !on_device) device_tier_->bring_back(parts, access == Access::assign);
}

void Store::find_kept(std::span<const KeyPart> parts) {
  if (std::ranges::none_of(parts, &Table::decays, &KeyPart::table)) return;
  threads_.for_items(key_count(parts)).run(parts.size(), [&](size_t i) {
    const Table& table = *parts[i].table;
    if (table.decays())
      table.decay.find_kept(table.pool().headers(), parts[i].slot_span(), parts[i].kept);
  });
}

// The last `counted` parts are counts. Returns how many of each part's keys stay without a row.
std::vector<size_t> Store::make_rows(std::span<const KeyPart> all, size_t counted, Access access,
                                     std::span<size_t> missing) {
  std::vector<size_t> left(all.size());
  if (access == Access::train && counted > 0) {
    Admission admission(all, counted, threads_);
    admission.decide(missing, left);
    create_missing(all, missing);
    admission.record(steps());
    return left;
  }
  for (const KeyPart& counts : all.last(counted)) remove_rows(counts);
  const std::span<const KeyPart> parts = all.first(all.size() - counted);
  const bool creates = access != Access::read && access != Access::preview;
  for (size_t i = 0; i < parts.size(); ++i) {
    const bool gated = parts[i].table->counts != nullptr && access != Access::assign;
    if (!creates || gated) std::swap(left[i], missing[i]);
  }
  create_missing(parts, missing.first(parts.size()));
  return left;
}

void Store::drop_expired(std::span<const KeyPart> parts, std::span<size_t> missing) {
  std::vector<std::vector<Slot>> expired(parts.size());
  threads_.for_items(key_count(parts)).run(parts.size(), [&](size_t i) {
    if (!parts[i].table->ages.limited()) return;
    for (Slot& slot : parts[i].slot_span()) {
      if (slot == no_row || !context_.expired(parts[i].table->pool().header(slot))) continue;
      expired[i].push_back(std::exchange(slot, no_row));
    }
    missing[i] += expired[i].size();
  });
  for (Tiers* tiers : residence_.tiers()) {
    std::vector<Slot> own;
    for (size_t i = 0; i < parts.size(); ++i) {
      if (&parts[i].table->tiers() != tiers) continue;
      own.insert(own.end(), expired[i].begin(), expired[i].end());
    }
    tiers->remove(own);
  }
}

void Store::create_missing(std::span<const KeyPart> parts, std::span<const size_t> missing) {
  if (std::ranges::all_of(missing, std::logical_not())) return;
  fresh_.allocate(parts, missing, threads_);
  fill_and_link(
      parts, threads_, [&](size_t i) { initialise_rows(parts[i], fresh_.of(i)); },
      [&](size_t i) { link_new_rows(*parts[i].table, fresh_.of(i), steps()); });
  for (size_t i = 0; i < parts.size(); ++i) parts[i].table->ages.add(steps(), steps(), missing[i]);
  for (size_t i = 0; change_log_ != nullptr && i < parts.size(); ++i) {
    Table& table = *parts[i].table;
    for (const Slot slot : fresh_.of(i)) change_log_->note(table, table.pool().header(slot).key);
  }
  fresh_.admit(false, steps());
}

void Store::prefetch(std::span<const KeyPart> parts) {
  if (device_ || residence_.any_on_disk()) residence_.hint(with_counts(parts));
  if (device_) device_tier_->fetch_ahead(parts);
}

void Store::apply(std::span<const KeyPart> parts, FunctionRef<Update(const Table&)> update_of,
                  const StepOnDevice& device) {
  if (steps() == max_steps) invalid("a store takes at most ", max_steps, " steps");
  if (change_log_ != nullptr) change_log_->before_step();
  if (device_ && !device.placed) device_tier_->place(parts, false);
  std::vector<Update> updates(context_.tables.size());
  std::vector<bool> ticked(updates.size());
  for (const KeyPart& part : parts) {
    Table& table = *part.table;
    if (ticked[table.number()]) continue;
    ticked[table.number()] = true;
    ++table.clock;
    updates[table.number()] = update_of(table);
  }
  if (has_halves_) check_range(parts, updates, device.gradients);
  ++context_.steps;
  record_decay(updates);
  for (Table* table : context_.expiring) {
    table->ages.advance();
    ++table->slot_version;
  }
  threads_.for_items(key_count(parts)).run(parts.size(), [&](size_t i) {
    update_part(parts[i], updates[parts[i].table->number()]);
  });
  if (device_) device_tier_->update(parts, updates, device);
  sweep();
}

void Store::record_decay(std::span<const Update> updates) {
  context_.decay_bytes = 0;
  for (Table* table : tables_) {
    if (!table->decays()) continue;
    table->decay.add(steps(), updates[table->number()].row_decay);
    context_.decay_bytes += table->decay.bytes();
  }
}

// A refusal takes back the clocks' ticks, and the rows that were made only for this step.
void Store::check_range(std::span<const KeyPart> parts, std::span<const Update> updates,
                        Side gradients) {
  try {
    together(communicator(),
             [&] { refuse_overflow(parts, updates, threads_, device_tier(), gradients); });
  } catch (...) {
    std::set<Table*> ticked;
    for (size_t i = 0; i < parts.size(); ++i) {
      if (ticked.insert(parts[i].table).second) --parts[i].table->clock;
      if (made_for_update_) parts[i].table->tiers().remove(fresh_.of(i));
    }
    throw;
  }
}

// With a device, only the headers are here.
void Store::update_part(const KeyPart& part, const Update& update) const {
  Table& table = *part.table;
  if (change_log_ != nullptr) change_log_->note_update(part);
  if (table.ages.limited()) {
    Ages::Renewal renewal(table.ages, steps());
    for (const Slot slot : part.slot_span()) {
      if (slot != no_row) renewal.add(table.pool().header(slot).step);
    }
  }
  // Until rows spill, this is the only place where uses are counted.
  const RowUpdates job = part.updates({steps(), !table.tiers().spilling()});
  if (!device_) return kernels().sparse.update_rows(update, job);
  for (const Slot slot : part.slot_span()) {
    if (slot != no_row) job.mark.put_on(job.headers[slot]);
  }
}

// Memory is swept for expired rows about once in the shortest lifetime.
void Store::sweep() {
  for (Tiers* tiers : residence_.tiers()) {
    uint64_t shortest = max_steps;
    for (const Table* table : context_.expiring) {
      if (&table->tiers() != tiers) continue;
      shortest = std::min(shortest, std::max<uint64_t>(table->settings().expire_after, 16));
    }
    if (shortest < max_steps) tiers->sweep(tiers->pool().slots() / shortest + 1);
  }
}

void Store::note_change(Table& table, Slot slot, uint64_t step) {
  RowHeader& header = table.pool().header(slot);
  table.ages.remove(header.step, steps());
  header.note_change(step);
  table.ages.add(step, steps());
  if (change_log_ != nullptr) change_log_->note(table, header.key);
}

void Store::remove(std::span<const KeyPart> parts) {
  const std::vector<KeyPart> all = with_counts(parts);
  residence_.bring_in(all, false);
  for (const KeyPart& part : all) remove_rows(part);
  ChangeLog* log = change_log_;
  if (log == nullptr) return;
  for (const KeyPart& part : parts) {
    for (const Key key : part.keys) log->note(*part.table, key);
  }
}

}  // namespace embertide
