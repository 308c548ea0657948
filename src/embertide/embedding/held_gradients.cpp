#include "embertide/embedding/held_gradients.h"

#include <set>

#include "embertide/embedding/table_groups.h"

namespace embertide {

HeldGradients::HeldGradients(Store& store) : threads_(store.threads()) {
  if (store.device() != nullptr)
    device_ = std::make_unique<DeviceSummer>(*store.device(), threads_);
}

PendingGradients& HeldGradients::on_host(Table& table) {
  bring_to_host(std::array{&table});
  return of(table);
}

void HeldGradients::bring_to_host(std::span<Table* const> tables) {
  if (!device_) return;
  std::vector<DeviceSummer::Job> jobs;
  for (Table* table : std::set(tables.begin(), tables.end())) {
    if (of(*table).is_on(Side::device)) jobs.push_back(of(*table).job());
  }
  if (!jobs.empty()) device_->bring_to_host(jobs);
}

void HeldGradients::add(std::span<const FieldIds> fields, std::span<const ConstMatrix> gradients,
                        Side side) {
  if (side == Side::host) return add_on_host(fields, gradients);
  std::array<FieldGradients, 2> sides;
  auto& [joining, staying] = sides;
  for (size_t i = 0; i < fields.size(); ++i)
    (of(*fields[i].table).is_on(Side::host) ? joining : staying).add(fields[i], gradients[i]);
  add_on_device(staying.fields, staying.matrices);
  if (!joining.fields.empty())
    add_on_host(joining.fields, device_->copies_on_host(joining.matrices));
}

void HeldGradients::add_on_host(std::span<const FieldIds> fields,
                                std::span<const ConstMatrix> gradients) {
  const std::vector<TableGroup<const float>> groups = by_table(fields, gradients);
  for (const TableGroup<const float>& group : groups) on_host(group.table());
  each_table(threads_, groups.size(), id_count(fields), [&](size_t i, ThreadPool& threads) {
    tables_.at(groups[i].table().number()).add(groups[i], threads);
  });
}

void HeldGradients::add_on_device(std::span<const FieldIds> fields,
                                  std::span<const ConstMatrix> gradients) {
  const std::vector<TableGroup<const float>> groups = by_table(fields, gradients);
  std::vector<DeviceSummer::Job> jobs(groups.size());
  each_table(threads_, groups.size(), id_count(fields), [&](size_t i, ThreadPool& threads) {
    jobs[i] = tables_.at(groups[i].table().number()).start_adding(groups[i], threads);
  });
  device_->sum(jobs);
  for (const TableGroup<const float>& group : groups) of(group.table()).end_adding();
}

void HeldGradients::add(std::span<const KeyPart> summed, Side side) {
  FieldGradients all;
  for (const KeyPart& part : summed) {
    all.add({.table = part.table, .keys = part.keys},
            packed_matrix(part.gradients, part.keys.size(), part.table->dim()));
  }
  add(all.fields, all.matrices, side);
}

Side HeldGradients::side(std::span<Table* const> tables) {
  const auto any_on = [&](Side side) {
    return std::ranges::any_of(tables, [&](Table* table) { return of(*table).is_on(side); });
  };
  return device_ && any_on(Side::device) && !any_on(Side::host) ? Side::device : Side::host;
}

std::vector<KeyPart> HeldGradients::parts(std::span<Table* const> tables, Side wanted) {
  if (wanted == Side::host) bring_to_host(tables);
  std::map<uint16_t, Table*> chosen;
  for (Table* table : tables) chosen[table->number()] = table;
  std::vector<KeyPart> all;
  for (const auto& [number, table] : chosen) {
    std::ranges::copy(of(*table).parts(threads_), std::back_inserter(all));
  }
  return all;
}

void HeldGradients::clear(std::span<Table* const> tables) {
  for (Table* table : tables) of(*table).clear();
}

}  // namespace embertide
