#include "embertide/base/file_system.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>

#include "embertide/base/descriptor.h"
#include "embertide/base/error.h"
#include "embertide/base/local_lock.h"
#include "embertide/base/memory.h"

namespace embertide {
namespace {

// As statfs names them: NFS, SMB 1 and 2, 9P, FUSE, Ceph, Lustre, GPFS and BeeGFS.
constexpr std::array<uint32_t, 9> network_types = {0x6969,     0xff534d42, 0xfe534d42,
                                                   0x01021997, 0x65735546, 0x00c36400,
                                                   0x0bd00bd0, 0x47504653, 0x19830326};

class LocalFile final : public File {
 public:
  LocalFile(std::string path, int flags, Caching caching = Caching::normal)
      : path_(std::move(path)), descriptor_(path_, flags) {
    if (caching == Caching::normal) return;
    direct_ = ::fcntl(descriptor_.get(), F_SETFL, O_DIRECT) == 0;
    drops_cache_ = !direct_;
    if (drops_cache_) ::posix_fadvise(descriptor_.get(), 0, 0, POSIX_FADV_RANDOM);
  }

  DirectHandle direct() const override { return {direct_ ? descriptor_.get() : -1, alignment_}; }

  uint64_t size() const override {
    struct stat status{};
    if (::fstat(descriptor_.get(), &status) != 0) fail_call("read", path_);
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
      done += progress(::pwrite(descriptor_.get(), &bytes[done], bytes.size() - done,
                                static_cast<off_t>(offset + done)),
                       "write");
    }
    // Only clean pages can be dropped.
    if (drops_cache_) sync();
    drop_cache(offset, bytes.size());
  }

  void sync() override {
    // EINVAL comes from file systems that have nothing to sync.
    if (::fsync(descriptor_.get()) != 0 && errno != EINVAL) fail_call("sync", path_);
  }

 private:
  size_t progress(ssize_t count, const char* action) const {
    if (count < 0 && errno != EINTR) fail_call(action, path_);
    return static_cast<size_t>(std::max<ssize_t>(count, 0));
  }

  // Returns false if the read is not aligned well enough.
  bool read_exactly(uint64_t offset, std::span<std::byte> bytes) const {
    for (size_t done = 0; done < bytes.size();) {
      const ssize_t count = ::pread(descriptor_.get(), &bytes[done], bytes.size() - done,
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
    ::posix_fadvise(descriptor_.get(), static_cast<off_t>(offset - lead),
                    static_cast<off_t>(round_up(lead + size, disk_block)), POSIX_FADV_DONTNEED);
  }

  std::string path_;
  Descriptor descriptor_;
  bool direct_ = false;
  bool drops_cache_ = false;
  mutable std::atomic<size_t> alignment_{512};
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
            space.f_type == TMPFS_MAGIC || space.f_type == RAMFS_MAGIC,
            std::ranges::count(network_types, static_cast<uint32_t>(space.f_type)) > 0};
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

  std::unique_ptr<PathLock> lock(const std::string& path, LockMode mode) override {
    return local_lock(path, kind(path) == PathKind::folder, mode);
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
