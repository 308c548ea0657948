#pragma once

#include <gtest/gtest.h>

#include <map>
#include <mutex>
#include <vector>

#include "embertide/embedding/eager_tables.h"
#include "embertide/store/key_cursor.h"
#include "embertide/store/saved/snapshot.h"

namespace embertide {

using Contents = std::map<Key, std::vector<float>>;

inline std::vector<float> lookup(EagerTables& tables, const FieldIds& ids, Access access) {
  std::vector<float> rows(ids.bags() * ids.table->dim());
  const Matrix output = packed_matrix(rows.data(), ids.bags(), ids.table->dim());
  tables.lookup({&ids, 1}, access, {&output, 1});
  return rows;
}

inline void add_gradients(EagerTables& tables, const FieldIds& ids,
                          const std::vector<float>& rows) {
  const ConstMatrix gradients = packed_matrix(rows.data(), ids.bags(), ids.table->dim());
  tables.add_gradients({&ids, 1}, {&gradients, 1});
}

inline Contents contents(EagerTables& tables, Table& table) {
  Contents found;
  KeyCursor cursor(table);
  for (Buffer<Key> keys; !(keys = cursor.next(5000)).empty();) {
    std::vector<float> rows(keys.size() * table.dim());
    const Matrix matrix = packed_matrix(rows.data(), keys.size(), table.dim());
    for (size_t i = tables.read_present(table, keys, matrix); i-- > 0;) {
      EXPECT_TRUE(found.try_emplace(keys[i], matrix.row(i), matrix.row(i + 1)).second);
    }
  }
  return found;
}

inline void save(Store& store, FileSystem& files, const std::string& folder) {
  const std::scoped_lock lock(store);
  save_store(store, files, folder, "store", [](FolderWriter&) { return Json::object({}); });
}

inline std::shared_ptr<Store> load(const std::string& folder, const StoreOptions& options = {}) {
  return read_store(FolderReader(local_file_system(), folder), options);
}

}  // namespace embertide
