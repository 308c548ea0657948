#include "embertide/embedding/held_gradients.h"

#include "embertide/embedding/table_groups.h"

namespace embertide {

void HeldGradients::add(std::span<const FieldIds> fields, std::span<const ConstMatrix> gradients) {
  const std::vector<TableGroup<const float>> groups = by_table(fields, gradients);
  for (const TableGroup<const float>& group : groups) of(group.table());
  each_table(threads_, groups.size(), id_count(fields), [&](size_t i, ThreadPool& threads) {
    tables_.at(groups[i].table().number()).add(groups[i].fields, groups[i].matrices, threads);
  });
}

void HeldGradients::add(std::span<const KeyPart> summed) {
  std::vector<FieldIds> fields;
  std::vector<ConstMatrix> sums;
  for (const KeyPart& part : summed) {
    fields.push_back({.table = part.table, .keys = part.keys});
    sums.push_back(packed_matrix(part.gradients, part.keys.size(), part.table->dim()));
  }
  add(fields, sums);
}

std::vector<KeyPart> HeldGradients::parts(std::span<Table* const> tables) {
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
