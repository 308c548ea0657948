#pragma once

// Named files that travel with a model. The engine keeps them whole, and never looks inside.

#include <atomic>
#include <map>
#include <mutex>

#include "embertide/base/fork.h"
#include "embertide/base/mapped_file.h"
#include "embertide/store/saved/saved_folder.h"

namespace embertide {

// An immutable file, which outlasts its path. Any number of threads may use it.
class Attachment {
 public:
  // The caller may remove or replace the file afterwards, but must not write to it.
  Attachment(FileSystem& files, const std::string& path);
  // It reads nothing of a large one.
  Attachment(const FolderReader& folder, const Json& entry);

  const std::string& checksum() const { return checksum_; }
  // Throws if it is damaged. Only the first call reads it.
  void check() const;
  // Checked.
  std::span<const std::byte> bytes() const;
  // Links it from a folder that has it, or else copies it. Returns its entry in the manifest.
  Json save(FolderWriter& folder) const;

 private:
  // Reads it all, and returns its checksum.
  std::string digest(File* copy) const;
  void check_equal(const std::string& found) const;

  std::string origin_;  // for messages
  std::string file_name_;
  std::unique_ptr<File> file_;
  MappedFile mapped_;
  std::string checksum_;
  mutable std::atomic<bool> checked_ = false;
  mutable ForkAwareMutex mutex_;
  mutable std::vector<std::string> paths_;  // in the latest folders that took it, which may be gone
};

using Attachments = std::map<std::string, std::shared_ptr<const Attachment>>;

// Null if there is none of that name.
std::shared_ptr<const Attachment> find_attachment(const Attachments& all, const std::string& name);

// Adds them to a manifest's content. Those that are also `before` are only named, as in a delta.
Json with_attachments(const Json& content, const Attachments& all, FolderWriter& folder,
                      const Attachments& before = {});
Attachments read_attachments(const FolderReader& folder, const Attachments& before = {});
// Checks those whose bytes are in the folder.
void verify_attachments(const FolderReader& folder);

}  // namespace embertide
