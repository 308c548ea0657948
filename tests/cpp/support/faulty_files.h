#pragma once

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "embertide/base/error.h"
#include "embertide/base/file_system.h"

namespace embertide {

class TempFolder {
 public:
  TempFolder() : path_(std::filesystem::temp_directory_path() / "embertide-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) fail(ErrorKind::io, "cannot make ", path_);
  }
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string operator/(const std::string& name) const { return join_path(path_, name); }

 private:
  std::string path_;
};

// Real files, of which a chosen change fails. A failing write stores some of its bytes.
class FaultyFiles final : public FileSystem {
 public:
  // After a `crash`, every later change fails too, so nothing can be cleaned up.
  void fail_after(size_t changes, bool crash) {
    failing_ = done_ + changes;
    crash_ = crash;
  }
  void heal() { failing_ = SIZE_MAX; }
  bool failed() const { return done_ > failing_; }

  // The worst that a power cut may do: renames and removals stay, new names in a folder that was
  // not synced are gone, and files that were not synced are empty.
  void cut_power() {
    for (const auto& [path, entry] : std::exchange(made_, {})) {
      std::error_code gone;
      if (*entry.unsynced) std::filesystem::resize_file(path, 0, gone);
      if (!entry.named) std::filesystem::remove(path, gone);
    }
  }

  bool can_link = true;
  std::optional<Volume> pretended_volume;

  PathKind kind(const std::string& path) override { return real_.kind(path); }
  std::vector<std::string> list(const std::string& folder) override { return real_.list(folder); }
  std::unique_ptr<File> open(const std::string& path, Caching caching) override {
    return real_.open(path, caching);
  }
  Volume volume(const std::string& path) override {
    return pretended_volume.value_or(real_.volume(path));
  }
  bool link(const std::string& from, const std::string& to) override {
    if (!can_link || !change().link(from, to)) return false;
    made_[to] = {made_.contains(from) ? made_[from].unsynced : std::make_shared<Flag>()};
    return true;
  }
  std::unique_ptr<PathLock> lock(const std::string& path, LockMode mode) override {
    return real_.lock(path, mode);
  }
  std::unique_ptr<File> create(const std::string& path, Caching caching) override {
    std::unique_ptr<File> real = change().create(path, caching);
    made_[path] = {std::make_shared<Flag>()};
    return std::make_unique<FaultyFile>(*this, std::move(real), made_[path].unsynced);
  }
  void rename(const std::string& from, const std::string& to) override {
    change().rename(from, to);
    made_[to] = {made_.at(from).unsynced, true};
  }
  void remove(const std::string& path) override { change().remove(path); }
  void make_folder(const std::string& path) override { change().make_folder(path); }
  void sync_folder(const std::string& folder) override {
    change().sync_folder(folder);
    for (auto& [path, entry] : made_) {
      entry.named = entry.named || std::filesystem::path(path).parent_path() == folder;
    }
  }

 private:
  using Flag = std::atomic<bool>;

  struct Entry {
    std::shared_ptr<Flag> unsynced;  // shared by a file's names
    bool named = false;
  };

  class FaultyFile final : public File {
   public:
    FaultyFile(FaultyFiles& files, std::unique_ptr<File> real, std::shared_ptr<Flag> unsynced)
        : files_(files), real_(std::move(real)), unsynced_(std::move(unsynced)) {}
    uint64_t size() const override { return real_->size(); }
    void read(uint64_t offset, std::span<std::byte> bytes) const override {
      real_->read(offset, bytes);
    }
    void write(uint64_t offset, std::span<const std::byte> bytes) override {
      *unsynced_ = true;
      if (files_.done_ == files_.failing_)
        real_->write(offset, bytes.first(bytes.size() / 8192 * 4096));
      files_.change();
      real_->write(offset, bytes);
    }
    void sync() override {
      files_.change();
      *unsynced_ = false;
    }

   private:
    FaultyFiles& files_;
    std::unique_ptr<File> real_;
    std::shared_ptr<Flag> unsynced_;
  };

  FileSystem& change() {
    const size_t number = done_++;
    if (number == failing_ || (crash_ && number > failing_)) {
      fail(ErrorKind::io, "No space left on device");
    }
    return real_;
  }

  FileSystem& real_ = local_file_system();
  std::map<std::string, Entry> made_;
  std::atomic<size_t> done_{0};
  std::atomic<size_t> failing_{SIZE_MAX};
  std::atomic<bool> crash_{false};
};

}  // namespace embertide
