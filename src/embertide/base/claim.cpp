#include "embertide/base/claim.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "embertide/base/error.h"
#include "embertide/base/fork.h"

namespace embertide {
namespace {

// The host is in the name of an empty file, for which a full disk usually has room.
constexpr std::string_view mark_prefix = ".embertide-host-";

std::string own_mark() {
  std::array<char, 200> host{};
  ::gethostname(host.data(), host.size() - 1);
  std::ranges::replace(host, '/', '_');
  return cat(mark_prefix, host.data());
}

class Claim final : public PathLock {
 public:
  Claim(FileSystem& files, std::string mark, std::unique_ptr<PathLock> lock)
      : files_(files), mark_(std::move(mark)), lock_(std::move(lock)) {
    if (files_.kind(mark_) == PathKind::absent) files_.create(mark_, Caching::normal);
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() override {
    if (generation_ == fork_generation()) try_remove(files_, mark_);
  }

  bool enforced() const override { return lock_->enforced(); }

 private:
  FileSystem& files_;
  std::string mark_;
  std::unique_ptr<PathLock> lock_;
  uint64_t generation_ = fork_generation();
};

// Who may still be using the folder although its lock was free, or nothing.
std::string possible_owner(FileSystem& files, const std::string& folder, const PathLock& lock) {
  const std::string own = own_mark();
  bool marked = false;
  bool used = false;
  for (const std::string& name : files.list(folder)) {
    used = used || !name.starts_with('.');
    if (!name.starts_with(mark_prefix)) continue;
    if (name != own) return cat("a job on the host ", in_quotes(name.substr(mark_prefix.size())));
    marked = true;
  }
  if ((marked || used) && !lock.enforced()) return "another job";
  // Earlier releases left no mark.
  return used && !marked && files.volume(folder).networked ? "a job on another host" : "";
}

}  // namespace

std::unique_ptr<PathLock> claim_folder(FileSystem& files, const std::string& folder) {
  std::unique_ptr<PathLock> lock = files.lock(folder, LockMode::exclusive);
  if (const std::string owner = possible_owner(files, folder, *lock); !owner.empty()) {
    warn(cat(folder, " may belong to ", owner, ", so it stays; remove it if that job has ended"));
    return nullptr;
  }
  return std::make_unique<Claim>(files, join_path(folder, own_mark()), std::move(lock));
}

}  // namespace embertide
