#include "embertide/base/file_system.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>

#include "embertide/base/error.h"
#include "embertide/base/memory.h"

namespace embertide {
namespace {

[[noreturn]] void fail_call(const char* action, const std::string& path, int code = errno) {
  fail(code == ENOENT ? ErrorKind::not_found : ErrorKind::io, "cannot ", action, " ", path, ": ",
       std::generic_category().message(code));
}

// A large store holds one descriptor for each segment.
bool raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur == limit.rlim_max) return false;
  limit.rlim_cur = limit.rlim_max;
  return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

int open_descriptor(const std::string& path, int flags) {
  int descriptor = ::open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (descriptor < 0 && errno == EMFILE && raise_descriptor_limit()) {
    descriptor = ::open(path.c_str(), flags | O_CLOEXEC, 0666);
  }
  if (descriptor < 0) fail_call((flags & O_CREAT) != 0 ? "create" : "open", path);
  return descriptor;
}

class LocalFile final : public File {
 public:
  LocalFile(std::string path, int flags, Caching caching = Caching::normal)
      : path_(std::move(path)), descriptor_(open_descriptor(path_, flags)) {
    if (caching == Caching::normal) return;
    direct_ = ::fcntl(descriptor_, F_SETFL, O_DIRECT) == 0;
    drops_cache_ = !direct_;
    if (drops_cache_) ::posix_fadvise(descriptor_, 0, 0, POSIX_FADV_RANDOM);
  }
  LocalFile(const LocalFile&) = delete;
  LocalFile& operator=(const LocalFile&) = delete;
  ~LocalFile() override { ::close(descriptor_); }

  int descriptor() const { return descriptor_; }
  DirectHandle direct() const override { return {direct_ ? descriptor_ : -1, alignment_}; }

  uint64_t size() const override {
    struct stat status{};
    if (::fstat(descriptor_, &status) != 0) fail_call("read", path_);
    return static_cast<uint64_t>(status.st_size);
  }

  void read(uint64_t offset, std::span<std::byte> bytes) const override {
    const uint64_t all_bits = offset | bytes.size() | reinterpret_cast<uintptr_t>(bytes.data());
    if (!direct_ || all_bits % disk_block == 0) {
      if (!read_exactly(offset, bytes)) fail_call("read", path_);
      drop_cache(offset, bytes.size());
      return;
    }
    // Most disks take 512-byte reads. The others say so at the first one.
    for (size_t unit = alignment_;; alignment_ = unit = disk_block) {
      const size_t lead = offset % unit;
      const size_t size = round_up(lead + bytes.size(), unit);
      const Memory bounce(round_up(size, disk_block));
      if (read_exactly(offset - lead, {bounce.bytes(), size})) {
        std::copy_n(bounce.bytes() + lead, bytes.size(), bytes.data());
        return;
      }
      if (unit == disk_block) fail_call("read", path_);
    }
  }

  void write(uint64_t offset, std::span<const std::byte> bytes) override {
    for (size_t done = 0; done < bytes.size();) {
      done += progress(::pwrite(descriptor_, &bytes[done], bytes.size() - done,
                                static_cast<off_t>(offset + done)),
                       "write");
    }
    // Only clean pages can be dropped.
    if (drops_cache_) sync();
    drop_cache(offset, bytes.size());
  }

  void sync() override {
    // EINVAL comes from file systems that have nothing to sync.
    if (::fsync(descriptor_) != 0 && errno != EINVAL) fail_call("sync", path_);
  }

 private:
  size_t progress(ssize_t count, const char* action) const {
    if (count < 0 && errno != EINTR) fail_call(action, path_);
    return static_cast<size_t>(std::max<ssize_t>(count, 0));
  }

  // Returns false if the read is not aligned well enough.
  bool read_exactly(uint64_t offset, std::span<std::byte> bytes) const {
    for (size_t done = 0; done < bytes.size();) {
      const ssize_t count = ::pread(descriptor_, &bytes[done], bytes.size() - done,
                                    static_cast<off_t>(offset + done));
      if (count == 0) fail(ErrorKind::damaged, path_, " is cut off at byte ", offset + done);
      if (count < 0 && errno == EINVAL) return false;
      done += progress(count, "read");
    }
    return true;
  }

  void drop_cache(uint64_t offset, size_t size) const {
    if (!drops_cache_) return;
    const uint64_t lead = offset % disk_block;
    ::posix_fadvise(descriptor_, static_cast<off_t>(offset - lead),
                    static_cast<off_t>(round_up(lead + size, disk_block)), POSIX_FADV_DONTNEED);
  }

  std::string path_;
  int descriptor_;
  bool direct_ = false;
  bool drops_cache_ = false;
  mutable std::atomic<size_t> alignment_{512};
};

class LocalLock final : public FolderLock {
 public:
  LocalLock(const std::string& folder, LockMode mode) : folder_(folder, O_RDONLY | O_DIRECTORY) {
    const int operation = mode == LockMode::shared ? LOCK_SH : LOCK_EX;
    // Other failures come from network file systems that cannot lock a folder.
    if (::flock(folder_.descriptor(), operation | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      fail(ErrorKind::io, folder, " is in use by another process or thread");
    }
  }

 private:
  LocalFile folder_;
};

class LocalFileSystem final : public FileSystem {
 public:
  PathKind kind(const std::string& path) override {
    struct stat status{};
    if (::stat(path.c_str(), &status) == 0) {
      return S_ISDIR(status.st_mode) ? PathKind::folder : PathKind::file;
    }
    if (errno != ENOENT) fail_call("open", path);
    return PathKind::absent;
  }

  std::unique_ptr<File> create(const std::string& path, Caching caching) override {
    return std::make_unique<LocalFile>(path, O_RDWR | O_CREAT | O_EXCL, caching);
  }

  std::unique_ptr<File> open(const std::string& path, Caching caching) override {
    return std::make_unique<LocalFile>(path, O_RDONLY, caching);
  }

  bool link(const std::string& from, const std::string& to) override {
    return ::link(from.c_str(), to.c_str()) == 0;
  }

  Volume volume(const std::string& path) override {
    struct stat status{};
    struct statfs space{};
    if (::stat(path.c_str(), &status) != 0 || ::statfs(path.c_str(), &space) != 0) {
      fail_call("open", path);
    }
    return {status.st_dev, space.f_bavail * static_cast<uint64_t>(space.f_bsize),
            space.f_type == TMPFS_MAGIC || space.f_type == RAMFS_MAGIC};
  }

  void rename(const std::string& from, const std::string& to) override {
    if (std::rename(from.c_str(), to.c_str()) != 0) fail_call("rename", from);
  }

  void remove(const std::string& path) override {
    if (std::remove(path.c_str()) != 0) fail_call("remove", path);
  }

  void make_folder(const std::string& path) override {
    std::error_code error;
    std::filesystem::create_directories(path, error);
    if (error) fail_call("create", path, error.value());
  }

  std::vector<std::string> list(const std::string& folder) override {
    std::error_code error;
    std::vector<std::string> names;
    for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
      names.push_back(entry->path().filename().string());
    }
    if (error) fail_call("list", folder, error.value());
    std::ranges::sort(names);
    return names;
  }

  void sync_folder(const std::string& folder) override {
    LocalFile(folder, O_RDONLY | O_DIRECTORY).sync();
  }

  std::unique_ptr<FolderLock> lock(const std::string& folder, LockMode mode) override {
    return std::make_unique<LocalLock>(folder, mode);
  }
};

}  // namespace

FileSystem& local_file_system() {
  static LocalFileSystem instance;
  return instance;
}

bool try_remove(FileSystem& files, const std::string& path) noexcept {
  try {
    files.remove(path);
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

std::string join_path(const std::string& folder, const std::string& name) {
  return folder.ends_with('/') ? folder + name : folder + "/" + name;
}

}  // namespace embertide
