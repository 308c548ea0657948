#pragma once

#include <memory>

#include "embertide/store/saved_folder.h"
#include "embertide/store/store.h"

namespace embertide {

// Commits a locked store to a folder, as the member "store" beside those of `content`. Only rows
// that have changed are written. The other segments are linked, or copied across file systems.
void commit_store(Store& store, FolderWriter& folder, const Json& content);

// Loads the store of any saved folder, and checks every record. If the rows do not all fit the
// budget, they stay on disk. The seed in `options` gives way to the saved one.
std::shared_ptr<Store> read_store(const FolderReader& folder, StoreOptions options);

// Checks every record, without loading.
void verify_store(const FolderReader& folder);

}  // namespace embertide
