#pragma once

#include <memory>

#include "embertide/store/saved_folder.h"
#include "embertide/store/store.h"

namespace embertide {

// Writes a locked store's rows as segments, and returns the manifest's "store" member.
Json write_store(Store& store, FolderWriter& folder);

// Loads the store of any saved folder. The seed in `options` gives way to the saved one.
std::shared_ptr<Store> read_store(const FolderReader& folder, StoreOptions options);

}  // namespace embertide
