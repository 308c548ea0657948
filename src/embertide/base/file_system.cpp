#include "embertide/base/file_system.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>

#include "embertide/base/error.h"

namespace embertide {
namespace {

[[noreturn]] void fail_call(const char* action, const std::string& path, int code = errno) {
  fail(code == ENOENT ? ErrorKind::not_found : ErrorKind::io, "cannot ", action, " ", path, ": ",
       std::generic_category().message(code));
}

class LocalFile final : public File {
 public:
  LocalFile(std::string path, int flags)
      : path_(std::move(path)), descriptor_(::open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
    if (descriptor_ < 0) fail_call((flags & O_CREAT) != 0 ? "create" : "open", path_);
  }
  LocalFile(const LocalFile&) = delete;
  LocalFile& operator=(const LocalFile&) = delete;
  ~LocalFile() override { ::close(descriptor_); }

  int descriptor() const { return descriptor_; }

  uint64_t size() const override {
    struct stat status{};
    if (::fstat(descriptor_, &status) != 0) fail_call("read", path_);
    return static_cast<uint64_t>(status.st_size);
  }

  void read(uint64_t offset, std::span<std::byte> bytes) const override {
    for (size_t done = 0; done < bytes.size();) {
      const ssize_t count = ::pread(descriptor_, &bytes[done], bytes.size() - done,
                                    static_cast<off_t>(offset + done));
      if (count == 0) fail(ErrorKind::damaged, path_, " is cut off at byte ", offset + done);
      done += progress(count, "read");
    }
  }

  void write(uint64_t offset, std::span<const std::byte> bytes) override {
    for (size_t done = 0; done < bytes.size();) {
      done += progress(::pwrite(descriptor_, &bytes[done], bytes.size() - done,
                                static_cast<off_t>(offset + done)),
                       "write");
    }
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

  std::string path_;
  int descriptor_;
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

  std::unique_ptr<File> create(const std::string& path) override {
    return std::make_unique<LocalFile>(path, O_RDWR | O_CREAT | O_EXCL);
  }

  std::unique_ptr<File> open(const std::string& path) override {
    return std::make_unique<LocalFile>(path, O_RDONLY);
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

std::string join_path(const std::string& folder, const std::string& name) {
  return folder.ends_with('/') ? folder + name : folder + "/" + name;
}

}  // namespace embertide
