#pragma once

#include <memory>

#include "embertide/store/saved/saved_folder.h"
#include "embertide/store/store.h"

namespace embertide {

// Saves a locked store to a folder, as the member "store" beside those that `content` gives. Only
// rows that have changed are written. The other segments are linked, or copied across file systems.
//
// With a sharded store it is collective, and succeeds or fails on all processes. Each writes its
// own rows, and only rank 0 calls `content`.
void save_store(Store& store, FileSystem& files, const std::string& folder, const std::string& kind,
                FunctionRef<Json(FolderWriter&)> content);

// Loads the store of any saved folder. If the rows do not all fit the budget, they stay on disk,
// and each is checked when it is read. The seed in `options` gives way to the saved one. A sharded
// store takes its own keys, from any number of saved shards.
std::shared_ptr<Store> read_store(const FolderReader& folder, StoreOptions options);
// The same, with `saved` in place of the manifest's member "store".
std::shared_ptr<Store> read_store(const FolderReader& folder, StoreOptions options,
                                  const Json& saved);

// Gives a new store the spellings of a saved one, if that kept any.
void restore_spellings(Store& store, const FolderReader& folder);

// Of a table's entry there.
RowDecay saved_decay(const Json& table);

// Without loading, gives `visit` each row and count that has not expired, as its record holds it.
void scan_records(const FolderReader& folder,
                  FunctionRef<void(const RowHeader&, const float* row)> visit);

// Without loading, gives `visit` the weights of each row of the named tables that has not expired,
// with its table's place among the `names`.
void scan_rows(const FolderReader& folder, const std::vector<std::string>& names,
               FunctionRef<void(size_t table, Key key, std::span<const float> weights)> visit);

// Checks every record, without loading.
void verify_store(const FolderReader& folder);

}  // namespace embertide
