#pragma once

// A saved folder is a manifest and the files that it names. Files are never rewritten, so replacing
// the manifest switches from one whole state to the next.

#include <cstddef>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "embertide/base/file_system.h"
#include "embertide/base/function_ref.h"
#include "embertide/base/json.h"

namespace embertide {

inline constexpr const char* manifest_name = "embertide.json";
// Folders that a run keeps inside the one that it saves to.
inline constexpr const char* spill_folder_name = "embertide-spill";
inline constexpr const char* checkpoints_name = "checkpoints";
inline constexpr const char* logs_name = "logs";

// A new name for a file in a saved folder. `suffix` is "seg", "blob" or "tmp".
std::string unique_file_name(const char* suffix);
bool is_own_file(const std::string& name);

// Copies a file of whole disk blocks.
void copy_blocks(const File& from, File& to);

// Throws unless `folder` is absent, empty, or holds something of this `kind` that may be replaced.
void check_replaceable(FileSystem& files, const std::string& folder, const std::string& kind);

class FolderWriter {
 public:
  // It first removes what a killed writer left, which may be what fills the disk.
  FolderWriter(FileSystem& files, std::string folder, std::string kind);
  // For another process than that writer's, to add files to the state that it will commit.
  FolderWriter(FileSystem& files, std::string folder) : files_(files), folder_(std::move(folder)) {}
  FolderWriter(const FolderWriter&) = delete;
  FolderWriter& operator=(const FolderWriter&) = delete;
  // Without a commit, removes what it wrote and leaves the earlier state as it was.
  ~FolderWriter();

  std::string path(const std::string& name) const { return join_path(folder_, name); }
  // The caller syncs the file before the commit.
  std::unique_ptr<File> create(const std::string& name, Caching caching);
  // Makes a synced segment part of the new state. If the folder lacks it, it is linked from one of
  // its `paths`, or else copied.
  void include(const std::string& name, const File& file, const std::vector<std::string>& paths);
  // The same for any file, whose copy `write` makes.
  void include(const std::string& name, const std::vector<std::string>& paths, Caching caching,
               FunctionRef<void(File&)> write);
  // Writes pieces to one checksummed file, and returns the entry that FolderReader::read_blob
  // takes.
  Json write_blob(const std::vector<std::span<const std::byte>>& pieces);
  // Leaves what was written to the writer that commits, which must be told of each file.
  void hand_over() { committed_ = true; }
  void take_over(const std::string& name);
  // Switches to the new state, then removes the files of the old one. Others' files stay.
  void commit(const Json& content);

 private:
  void remove_unnamed(const std::string& manifest);

  FileSystem& files_;
  std::string folder_;
  std::string kind_;
  std::unique_ptr<PathLock> lock_;
  std::set<std::string> written_;
  std::set<std::string> kept_;
  bool committed_ = false;
};

// Keeps writers out of the folder for as long as it lives.
class FolderReader {
 public:
  FolderReader(FileSystem& files, std::string folder);

  const std::string& folder() const { return folder_; }
  std::string kind() const { return content_["kind"].text(); }
  const Json& content() const { return content_; }

  // The path of a file that the manifest names.
  std::string path(const Json& name) const;
  // Opens such a file, which must have exactly this size.
  std::unique_ptr<File> open(const Json& name, uint64_t bytes, Caching caching) const;
  // The pieces must have the sizes of those that were written.
  void read_blob(const Json& entry, const std::vector<std::span<std::byte>>& pieces) const;

 private:
  FileSystem& files_;
  std::string folder_;
  std::unique_ptr<PathLock> manifest_lock_;
  std::unique_ptr<PathLock> lock_;
  Json content_;
};

}  // namespace embertide
