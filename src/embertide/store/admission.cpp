#include "embertide/store/admission.h"

#include "embertide/store/memory/tiers.h"

namespace embertide {
namespace {

// In place of `no_row`, for a key that must not get one now.
constexpr Slot held_back = UINT32_MAX;

}  // namespace

Admission::Admission(std::span<const KeyPart> parts, size_t counted, ThreadPool& threads)
    : parts_(parts), threads_(threads.for_items(key_count(parts.last(counted)))) {
  for (size_t i = 0; gates_.size() < counted; ++i) {
    if (parts[i].table->counts == nullptr) continue;
    gates_.push_back({.part = i, .counts = parts.size() - counted + gates_.size()});
  }
}

void Admission::decide(std::span<size_t> missing, std::span<size_t> left) {
  threads_.run(gates_.size(), [&](size_t i) { decide_keys(gates_[i], missing, left); });
}

void Admission::decide_keys(Gate& gate, std::span<size_t> missing, std::span<size_t> left) const {
  const KeyPart& part = parts_[gate.part];
  const KeyPart& counts = parts_[gate.counts];
  missing[gate.counts] = 0;
  if (missing[gate.part] == 0) return;
  gate.totals.resize(part.keys.size());
  for (const uint32_t id : part.ids) ++gate.totals[id - part.first_key];
  size_t waiting = 0;
  size_t uncounted = 0;
  for (size_t i = 0; i < part.keys.size(); ++i) {
    Slot& count = counts.slots[i];
    if (part.slots[i] == no_row) {
      gate.totals[i] += static_cast<uint32_t>(*counts.table->pool().row(count));
      if (gate.totals[i] < part.table->settings().min_count) {
        part.slots[i] = held_back;
        ++waiting;
        uncounted += count == no_row ? 1 : 0;
        continue;
      }
      if (count != no_row) gate.spent.push_back(count);
    }
    count = held_back;
  }
  missing[gate.part] -= waiting;
  missing[gate.counts] = uncounted;
  left[gate.part] += waiting;
}

void Admission::record(uint64_t now) {
  threads_.run(gates_.size(), [&](size_t i) { record_keys(gates_[i], now); });
  // Every table of counts has the same tiers.
  std::vector<Slot> spent;
  for (const Gate& gate : gates_) spent.insert(spent.end(), gate.spent.begin(), gate.spent.end());
  if (!spent.empty()) parts_.back().table->tiers().remove(spent);
}

void Admission::record_keys(const Gate& gate, uint64_t now) const {
  const KeyPart& part = parts_[gate.part];
  const KeyPart& counts = parts_[gate.counts];
  RowPool& pool = counts.table->pool();
  Ages::Renewal renewal(counts.table->ages, now);
  for (size_t i = 0; i < gate.totals.size(); ++i) {
    if (part.slots[i] != held_back) continue;
    part.slots[i] = no_row;
    *pool.row(counts.slots[i]) = static_cast<float>(gate.totals[i]);
    RowHeader& header = pool.header(counts.slots[i]);
    renewal.add(header.step);
    header.note_change(now);
  }
}

}  // namespace embertide
