#include "embertide/store/spill_folder.h"

#include <cstdlib>
#include <map>
#include <mutex>
#include <set>

#include "embertide/base/error.h"
#include "embertide/base/fork.h"
#include "embertide/store/saved_folder.h"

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

}  // namespace

// Taking a folder's lock shows that its owner is dead. An empty one may be about to get an owner.
void SpillFolder::remove_abandoned(FileSystem& files, const std::string& parent, size_t ranks) {
  std::set<std::string> starting;
  for (size_t rank = 0; rank < ranks; ++rank) starting.insert(name_for(rank, ranks));
  for (const std::string& name : files.list(parent)) {
    if (!name.starts_with(spill_folder_name) || starting.contains(name)) continue;
    try {
      const std::string path = join_path(parent, name);
      const bool temporary = name.ends_with(".tmp");
      if (!temporary || !files.list(path).empty()) const SpillFolder emptied(files, path);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is in use, or another user's
    }
  }
}

std::shared_ptr<SpillFolder> SpillFolder::open(FileSystem& files, const std::string& parent,
                                               size_t rank, size_t ranks) {
  if (parent.empty()) {
    const std::string temporary = temporary_parent(files);
    remove_abandoned(files, temporary, 1);
    const std::string name = cat(spill_folder_name, "-", unique_file_name("tmp"));
    return std::make_shared<SpillFolder>(files, join_path(temporary, name));
  }
  static ForkAwareMutex mutex;
  static std::map<std::pair<uint64_t, std::string>, std::weak_ptr<SpillFolder>> opened;
  const std::scoped_lock lock(mutex);
  std::erase_if(opened, [](const auto& entry) { return entry.second.expired(); });
  const std::string path = join_path(parent, name_for(rank, ranks));
  std::weak_ptr<SpillFolder>& known = opened[{fork_generation(), path}];
  std::shared_ptr<SpillFolder> folder = known.lock();
  if (!folder) known = folder = std::make_shared<SpillFolder>(files, path);
  return folder;
}

SpillFolder::SpillFolder(FileSystem& files, std::string path)
    : files_(files), path_(std::move(path)), generation_(fork_generation()) {
  files_.make_folder(path_);
  lock_ = files_.lock(path_, LockMode::exclusive);
  for (const std::string& name : files_.list(path_)) {
    if (is_own_file(name)) files_.remove(join_path(path_, name));
  }
}

SpillFolder::~SpillFolder() {
  if (generation_ == fork_generation()) try_remove(files_, path_);
}

}  // namespace embertide
