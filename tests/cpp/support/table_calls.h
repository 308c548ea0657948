#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "embertide/embedding/eager_tables.h"
#include "embertide/store/snapshot.h"

namespace embertide {

using Contents = std::map<Key, std::vector<float>>;

inline std::vector<float> lookup(EagerTables& tables, const FieldIds& ids, Access access) {
  std::vector<float> rows(ids.bags() * ids.table->dim());
  tables.lookup(ids, access, packed_matrix(rows.data(), ids.bags(), ids.table->dim()));
  return rows;
}

inline void add_gradients(EagerTables& tables, const FieldIds& ids,
                          const std::vector<float>& rows) {
  tables.add_gradients(ids, packed_matrix(rows.data(), ids.bags(), ids.table->dim()));
}

inline Contents contents(EagerTables& tables, Table& table) {
  Contents found;
  for (size_t shard = 0; shard < shard_count; ++shard) {
    for (const Key key : tables.shard_keys(table, shard)) {
      found[key] = lookup(tables, {&table, {&key, 1}}, Access::read);
    }
  }
  return found;
}

inline void save(Store& store, FileSystem& files, const std::string& folder) {
  const std::scoped_lock lock(store);
  FolderWriter writer(files, folder, "store");
  writer.commit(Json::object({{"store", write_store(store, writer)}}));
}

inline std::shared_ptr<Store> load(const std::string& folder, const StoreOptions& options = {}) {
  return read_store(FolderReader(local_file_system(), folder), options);
}

}  // namespace embertide
