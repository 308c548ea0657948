#pragma once

#include <memory>
#include <string>

#include "embertide/base/file_system.h"

namespace embertide {

// A locked folder for segments that no one needs once the process has ended. It removes what a
// killed process left there, and removes itself at the end.
class SpillFolder {
 public:
  // A folder inside `parent`, shared by this process's stores and refused to other processes. It
  // has a new name if another host may own the usual one. With no parent, it is a new folder in the
  // system's temporary one.
  static std::shared_ptr<SpillFolder> open(FileSystem& files, const std::string& parent,
                                           size_t rank = 0, size_t ranks = 1);
  // Removes those whose process has died, but not the ones that `ranks` processes open.
  static void remove_abandoned(FileSystem& files, const std::string& parent, size_t ranks);

  SpillFolder(FileSystem& files, std::string path, std::unique_ptr<PathLock> claim);
  SpillFolder(const SpillFolder&) = delete;
  SpillFolder& operator=(const SpillFolder&) = delete;
  ~SpillFolder();

  const std::string& path() const { return path_; }

 private:
  FileSystem& files_;
  std::string path_;
  std::unique_ptr<PathLock> claim_;
  uint64_t generation_;
};

}  // namespace embertide
