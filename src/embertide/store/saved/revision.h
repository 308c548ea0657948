#pragma once

#include "embertide/store/saved/snapshot.h"

namespace embertide {

// Loads a saved store as one with these `tables`, each of which has `settings`, and perhaps
// `renewed`: that its rows count as trained now. A saved table of the same name passes on its rows,
// counts, ages and decay, and its optimizer's state if the new one keeps the same kind. The other
// saved tables are left out.
//
// Records are shared with the folder if they mean the same under the new settings. Otherwise every
// row is copied, within the budget. The folder is only read.
std::shared_ptr<Store> read_revised_store(const FolderReader& folder, StoreOptions options,
                                          const std::vector<Json>& tables);

}  // namespace embertide
