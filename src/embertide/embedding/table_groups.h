#pragma once

#include <map>
#include <vector>

#include "embertide/embedding/field_ids.h"

namespace embertide {

// Fields, and a matrix for each.
template <typename T>
struct FieldMatrices {
  std::vector<FieldIds> fields;
  std::vector<MatrixView<T>> matrices;

  void add(const FieldIds& ids, MatrixView<T> matrix) {
    fields.push_back(ids);
    matrices.push_back(matrix);
  }
};

// Those of a call that belong to one table.
template <typename T>
struct TableGroup : FieldMatrices<T> {
  Table& table() const { return *this->fields[0].table; }
};

template <typename T>
std::vector<TableGroup<T>> by_table(std::span<const FieldIds> fields,
                                    std::span<const MatrixView<T>> matrices) {
  std::vector<TableGroup<T>> groups;
  std::map<uint16_t, size_t> places;
  for (size_t i = 0; i < fields.size(); ++i) {
    const size_t place = places.emplace(fields[i].table->number(), groups.size()).first->second;
    groups.resize(places.size());
    groups[place].add(fields[i], matrices[i]);
  }
  return groups;
}

// Calls `visit` with 0 to `tables` - 1, and with the threads that it may use for that one.
inline void each_table(ThreadPool& all, size_t tables, size_t ids,
                       FunctionRef<void(size_t, ThreadPool&)> visit) {
  ThreadPool& alone = all.for_items(0);
  const bool many = tables >= 4 * all.threads();
  (many ? all.for_items(ids) : alone).run(tables, [&](size_t i) { visit(i, many ? alone : all); });
}

}  // namespace embertide
