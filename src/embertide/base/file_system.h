#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace embertide {

// Every method of these interfaces throws an Error that names the path and the cause.

// A direct file bypasses the page cache where the file system allows that, and otherwise drops what
// it has used from it. Its writes must be whole disk blocks, aligned in memory and in the file.
enum class Caching : uint8_t { normal, direct };

// What a reader needs to issue direct reads by itself.
struct DirectHandle {
  int descriptor = -1;  // -1 if it cannot
  size_t alignment = 1;
};

struct Volume {
  uint64_t device = 0;
  uint64_t free_bytes = 0;
  bool in_memory = false;
  bool networked = false;
};

class File {
 public:
  virtual ~File() = default;
  virtual uint64_t size() const = 0;
  // Fills `bytes`; a file that ends first is damaged. Safe from several threads.
  virtual void read(uint64_t offset, std::span<std::byte> bytes) const = 0;
  virtual void write(uint64_t offset, std::span<const std::byte> bytes) = 0;
  // Written bytes survive a power cut only after this.
  virtual void sync() = 0;
  virtual DirectHandle direct() const { return {}; }
};

// Held until destroyed, or until the process ends.
class PathLock {
 public:
  virtual ~PathLock() = default;
  // False where the file system cannot lock.
  virtual bool enforced() const = 0;
};

// In a folder while it is locked exclusively.
inline constexpr const char* lock_file_name = ".embertide-lock";

enum class PathKind : uint8_t { absent, file, folder };
enum class LockMode : uint8_t { shared, exclusive };

// All access to stored state goes through this, so that tests can make any call fail.
class FileSystem {
 public:
  virtual ~FileSystem() = default;
  virtual PathKind kind(const std::string& path) = 0;
  // Fails if the file exists.
  virtual std::unique_ptr<File> create(const std::string& path, Caching caching) = 0;
  virtual std::unique_ptr<File> open(const std::string& path, Caching caching) = 0;
  // Makes a hard link. Returns false if `from` is gone, or cannot be linked to that place.
  virtual bool link(const std::string& from, const std::string& to) = 0;
  virtual Volume volume(const std::string& path) = 0;
  // Replaces `to` atomically.
  virtual void rename(const std::string& from, const std::string& to) = 0;
  // A file, or an empty folder.
  virtual void remove(const std::string& path) = 0;
  // Makes missing parents too.
  virtual void make_folder(const std::string& path) = 0;
  // The names in a folder, sorted.
  virtual std::vector<std::string> list(const std::string& folder) = 0;
  // Makes the folder's creations, renames and removals durable.
  virtual void sync_folder(const std::string& folder) = 0;
  // Of a file or a folder. Fails at once if a conflicting lock is held. A shared lock writes
  // nothing, so on a folder it keeps out only this host's writers.
  virtual std::unique_ptr<PathLock> lock(const std::string& path, LockMode mode) = 0;
};

FileSystem& local_file_system();

// For clean-ups, which must not hide the error that caused them. Whether the path was removed.
bool try_remove(FileSystem& files, const std::string& path) noexcept;

std::string join_path(const std::string& folder, const std::string& name);

}  // namespace embertide
