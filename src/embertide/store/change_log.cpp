#include "embertide/store/change_log.h"

#include <algorithm>

#include "embertide/base/error.h"
#include "embertide/store/disk/key_list.h"

namespace embertide {
namespace {

// A look at all headers keeps at least this share of them, which bounds its cost for each.
constexpr size_t keys_for_one_due = 16;
constexpr size_t least_due = 4096;

// A row in memory may come a second time, with an earlier step.
void each_header(Tiers& tiers, FunctionRef<void(const RowHeader&)> visit) {
  const RowPool& pool = tiers.pool();
  for (const RowHeader& header : std::span(pool.headers() + 1, pool.slots())) {
    if (header.used != 0) visit(header);
  }
  if (tiers.disk_keys == 0) return;
  tiers.log().flush();
  for (const auto& [serial, segment] : tiers.log().segments()) {
    scan_headers(*segment, [&](const RowHeader& header, size_t) { visit(header); });
  }
}

}  // namespace

ChangeLog::ChangeLog(Store& store)
    : store_(store), cleared_at_(store.steps()), keys_(store.context().tables.size()) {
  if (store.communicator() != nullptr) invalid("the changes of a sharded store cannot be tracked");
  store.set_change_log(this);
}

std::span<const Key> ChangeLog::keys(const Table& table) {
  Buffer<Key>& keys = keys_[table.number()];
  for (Key& key : keys) key = mix64(key);
  std::ranges::sort(keys);
  keys.truncate(keys.size() - std::ranges::unique(keys).size());
  for (Key& key : keys) key = unmix64(key);
  return keys;
}

void ChangeLog::clear() {
  for (Buffer<Key>& keys : keys_) keys = {};
  cleared_at_ = store_.steps();
}

// A row with a later step has been noted already.
void ChangeLog::note_update(const KeyPart& part) {
  const RowHeader* headers = part.table->pool().headers();
  Buffer<Key> first(part.keys.size());
  size_t count = 0;
  for (size_t i = 0; i < part.keys.size(); ++i) {
    first[count] = part.keys[i];
    count += part.slots[i] != no_row && headers[part.slots[i]].step <= cleared_at_ ? 1 : 0;
  }
  const std::scoped_lock lock(noting_);
  keys_[part.table->number()].append({first.data(), count});
}

void ChangeLog::before_step() {
  const uint64_t coming = store_.steps() + 1;
  if (coming > horizon_) look_ahead();
  for (; !due_.empty() && due_.back().step <= coming; due_.pop_back()) {
    keys_[due_.back().table].push_back(due_.back().key);
  }
}

void ChangeLog::look_ahead() {
  const StoreContext& context = store_.context();
  uint64_t horizon = max_steps;
  size_t most = least_due;
  for (const Table* table : context.expiring) {
    // A row that is made or trained from now on lasts beyond that.
    horizon = std::min(horizon,
                       context.steps + std::max<uint64_t>(table->settings().expire_after - 1, 1));
    most += table->size() / keys_for_one_due;
  }
  const auto step_of = [](const Due& due) -> uint64_t { return due.step; };
  const auto visit = [&](const RowHeader& header) {
    const uint64_t life = context.tables[header.table]->settings().expire_after;
    const uint64_t step = header.step + life;
    if (life == 0 || header.table % 2 == 1 || step <= context.steps || step > horizon) return;
    due_.push_back({header.key, step & max_steps, header.table});
    if (due_.size() < 2 * most) return;
    std::ranges::nth_element(due_, due_.begin() + static_cast<std::ptrdiff_t>(most), {}, step_of);
    horizon = due_[most].step;
    std::erase_if(due_, [&](const Due& due) { return due.step > horizon; });
    most = std::max(most, due_.size());
  };
  due_.clear();
  for (Tiers* tiers : store_.residence().tiers()) {
    const auto is_here = [&](const Table* table) { return &table->tiers() == tiers; };
    if (std::ranges::any_of(context.expiring, is_here)) each_header(*tiers, visit);
  }
  std::ranges::sort(due_, std::greater(), step_of);
  horizon_ = horizon;
}

}  // namespace embertide
