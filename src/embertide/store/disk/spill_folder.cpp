#include "embertide/store/disk/spill_folder.h"

#include <cstdlib>
#include <map>
#include <mutex>
#include <set>

#include "embertide/base/claim.h"
#include "embertide/base/error.h"
#include "embertide/base/fork.h"
#include "embertide/store/saved/saved_folder.h"

namespace embertide {
namespace {

// /tmp is often held in memory, and /var/tmp seldom.
std::string temporary_parent(FileSystem& files) {
  const char* chosen = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe)
  if (chosen != nullptr && *chosen != '\0') return chosen;
  return files.kind("/var/tmp") == PathKind::folder ? "/var/tmp" : "/tmp";
}

std::string name_for(size_t rank, size_t ranks) {
  return ranks == 1 ? spill_folder_name : cat(spill_folder_name, "-", rank);
}

bool is_spill_name(const std::string& name) {
  const std::string stem = cat(spill_folder_name, "-");
  if (!name.starts_with(stem)) return name == spill_folder_name;
  const std::string rest = name.substr(stem.size());
  return is_own_file(rest) ||
         (!rest.empty() && rest.find_first_not_of("0123456789") == std::string::npos);
}

// Null if another host may own it.
std::shared_ptr<SpillFolder> take_spill_folder(FileSystem& files, const std::string& path) {
  files.make_folder(path);
  std::unique_ptr<PathLock> claim = claim_folder(files, path);
  return claim ? std::make_shared<SpillFolder>(files, path, std::move(claim)) : nullptr;
}

// Until it is locked, another process can take a new folder for an abandoned one.
std::shared_ptr<SpillFolder> new_spill_folder(FileSystem& files, const std::string& parent) {
  for (int attempt = 1;; ++attempt) {
    const std::string path =
        join_path(parent, cat(spill_folder_name, "-", unique_file_name("tmp")));
    try {
      if (auto folder = take_spill_folder(files, path)) return folder;
      fail(ErrorKind::io, path, " is in use by another host");
    } catch (const Error&) {
      try_remove(files, path);
      if (attempt == 4) throw;
    }
  }
}

}  // namespace

void SpillFolder::remove_abandoned(FileSystem& files, const std::string& parent, size_t ranks) {
  std::set<std::string> starting;
  for (size_t rank = 0; rank < ranks; ++rank) starting.insert(name_for(rank, ranks));
  for (const std::string& name : files.list(parent)) {
    if (!is_spill_name(name) || starting.contains(name)) continue;
    try {
      take_spill_folder(files, join_path(parent, name));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is in use, or another user's
    }
  }
}

std::shared_ptr<SpillFolder> SpillFolder::open(FileSystem& files, const std::string& parent,
                                               size_t rank, size_t ranks) {
  if (parent.empty()) {
    const std::string temporary = temporary_parent(files);
    remove_abandoned(files, temporary, 1);
    return new_spill_folder(files, temporary);
  }
  static ForkAwareMutex mutex;
  static std::map<std::pair<uint64_t, std::string>, std::weak_ptr<SpillFolder>> opened;
  const std::scoped_lock lock(mutex);
  std::erase_if(opened, [](const auto& entry) { return entry.second.expired(); });
  const std::string path = join_path(parent, name_for(rank, ranks));
  std::weak_ptr<SpillFolder>& known = opened[{fork_generation(), path}];
  std::shared_ptr<SpillFolder> folder = known.lock();
  if (!folder) folder = take_spill_folder(files, path);
  if (!folder) folder = new_spill_folder(files, parent);
  known = folder;
  return folder;
}

SpillFolder::SpillFolder(FileSystem& files, std::string path, std::unique_ptr<PathLock> claim)
    : files_(files),
      path_(std::move(path)),
      claim_(std::move(claim)),
      generation_(fork_generation()) {
  for (const std::string& name : files_.list(path_)) {
    if (is_own_file(name)) files_.remove(join_path(path_, name));
  }
}

SpillFolder::~SpillFolder() {
  claim_.reset();
  if (generation_ == fork_generation()) try_remove(files_, path_);
}

}  // namespace embertide
