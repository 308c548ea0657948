#include "embertide/base/local_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <optional>

#include "embertide/base/descriptor.h"
#include "embertide/base/error.h"
#include "embertide/base/fork.h"

namespace embertide {
namespace {

class Flock {
 public:
  Flock(const std::string& path, int flags, LockMode mode, const std::string& shown)
      : file_(path, flags | O_NONBLOCK) {
    const int operation = mode == LockMode::shared ? LOCK_SH : LOCK_EX;
    taken_ = ::flock(file_.get(), operation | LOCK_NB) == 0;
    // Other failures come from file systems that cannot lock.
    if (!taken_ && errno == EWOULDBLOCK) {
      fail(ErrorKind::io, shown, " is in use by another process or thread");
    }
  }
  Flock(const Flock&) = delete;
  Flock& operator=(const Flock&) = delete;
  // Closing would not end a lock that a forked child shares.
  ~Flock() {
    if (in_own_process()) ::flock(file_.get(), LOCK_UN);
  }

  bool taken() const { return taken_; }
  bool in_own_process() const { return generation_ == fork_generation(); }

  bool is_at(const std::string& path) const {
    struct stat held{};
    struct stat named{};
    return ::fstat(file_.get(), &held) == 0 && ::stat(path.c_str(), &named) == 0 &&
           held.st_ino == named.st_ino;
  }

 private:
  Descriptor file_;
  uint64_t generation_ = fork_generation();
  bool taken_ = false;
};

// A file that may not be written can still be locked within one host.
int access_for(const std::string& path, LockMode mode) {
  const bool writes =
      mode == LockMode::exclusive && (::access(path.c_str(), W_OK) == 0 || errno == ENOENT);
  return writes ? O_RDWR : O_RDONLY;
}

class FileLock final : public PathLock {
 public:
  FileLock(const std::string& path, LockMode mode)
      : lock_(path, access_for(path, mode), mode, path) {}
  bool enforced() const override { return lock_.taken(); }

 private:
  Flock lock_;
};

// The folder itself is locked too, since readers make no file, and nor do earlier releases.
class FolderLock final : public PathLock {
 public:
  FolderLock(const std::string& folder, LockMode mode)
      : folder_(folder, O_RDONLY | O_DIRECTORY, mode, folder),
        path_(join_path(folder, lock_file_name)),
        writes_(mode == LockMode::exclusive) {
    if (!writes_) {
      if (::access(path_.c_str(), R_OK) == 0) file_.emplace(path_, O_RDONLY, mode, folder);
      return;
    }
    // The last holder may remove the file between its opening and its locking here.
    for (int attempt = 0; attempt < 8; ++attempt) {
      const int flags = access_for(path_, mode) | O_CREAT | O_NOFOLLOW;
      if (file_.emplace(path_, flags, mode, folder).is_at(path_)) break;
    }
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() override {
    if (writes_ && file_ && file_->in_own_process() && file_->is_at(path_)) ::unlink(path_.c_str());
  }

  bool enforced() const override { return folder_.taken() || (file_ && file_->taken()); }

 private:
  Flock folder_;
  std::string path_;
  bool writes_;
  std::optional<Flock> file_;
};

}  // namespace

std::unique_ptr<PathLock> local_lock(const std::string& path, bool is_folder, LockMode mode) {
  if (is_folder) return std::make_unique<FolderLock>(path, mode);
  return std::make_unique<FileLock>(path, mode);
}

}  // namespace embertide
