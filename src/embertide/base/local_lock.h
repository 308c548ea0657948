#pragma once

#include <memory>
#include <string>

#include "embertide/base/file_system.h"

namespace embertide {

// FileSystem::lock, by flock. Across hosts that works only on a regular file, which must be open
// for writing if the lock is exclusive. So a folder's writer keeps a lock file there while it
// works.
std::unique_ptr<PathLock> local_lock(const std::string& path, bool is_folder, LockMode mode);

}  // namespace embertide
