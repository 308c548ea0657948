#pragma once

#include <memory>
#include <string>

#include "embertide/base/file_system.h"

namespace embertide {

// Locks a scratch folder and marks it as this host's, so that whatever it holds may be removed.
// Throws if a live process has it. A free lock proves nothing about another host, since a mount may
// keep its locks local: if the owner may be alive, this warns, changes nothing and returns null.
std::unique_ptr<PathLock> claim_folder(FileSystem& files, const std::string& folder);

}  // namespace embertide
