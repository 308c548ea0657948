#include "embertide/store/saved/attachments.h"

#include "embertide/base/buffer.h"
#include "embertide/base/error.h"
#include "embertide/base/hash.h"

namespace embertide {
namespace {

constexpr uint64_t hashed_block = uint64_t{1} << 20;  // part of the format
constexpr uint64_t small_attachment = uint64_t{16} << 20;
constexpr size_t remembered_paths = 4;

std::vector<Json> attachment_entries(const FolderReader& folder) {
  return folder.content().get("attachments", Json::array({})).items();
}

}  // namespace

Attachment::Attachment(FileSystem& files, const std::string& path)
    : origin_(path),
      file_name_(unique_file_name("blob")),
      file_(files.open(path, Caching::normal)),
      mapped_(path, Reading::densely),
      checksum_(digest(nullptr)),
      checked_(true) {}

Attachment::Attachment(const FolderReader& folder, const Json& entry)
    : origin_(folder.path(entry["file"])),
      file_name_(entry["file"].text()),
      file_(folder.open(entry["file"], entry["bytes"].integer(), Caching::normal)),
      mapped_(origin_, Reading::densely),
      checksum_(entry["checksum"].text()),
      paths_({origin_}) {
  if (mapped_.bytes().size() <= small_attachment) check();
}

std::string Attachment::digest(File* copy) const {
  const uint64_t size = mapped_.bytes().size();
  Buffer<std::byte> block(std::min(size, hashed_block));
  uint64_t checksum = 0;
  for (uint64_t done = 0; done < size; done += hashed_block) {
    const std::span part(block.data(), std::min(hashed_block, size - done));
    file_->read(done, part);
    checksum = hash_bytes(part.data(), part.size(), checksum);
    if (copy != nullptr) copy->write(done, part);
  }
  return hex_text(checksum);
}

void Attachment::check_equal(const std::string& found) const {
  if (found != checksum_) {
    fail(ErrorKind::damaged, origin_, " is damaged: its checksum does not match");
  }
  checked_ = true;
}

void Attachment::check() const {
  if (!checked_) check_equal(digest(nullptr));
}

std::span<const std::byte> Attachment::bytes() const {
  check();
  return mapped_.bytes();
}

Json Attachment::save(FolderWriter& folder) const {
  const std::scoped_lock lock(mutex_);
  folder.include(file_name_, paths_, Caching::normal,
                 [&](File& copy) { check_equal(digest(&copy)); });
  std::erase(paths_, folder.path(file_name_));
  paths_.insert(paths_.begin(), folder.path(file_name_));
  paths_.resize(std::min(paths_.size(), remembered_paths));
  const uint64_t size = mapped_.bytes().size();
  return Json::object({{"file", file_name_}, {"bytes", size}, {"checksum", checksum_}});
}

std::shared_ptr<const Attachment> find_attachment(const Attachments& all, const std::string& name) {
  const auto found = all.find(name);
  return found == all.end() ? nullptr : found->second;
}

Json with_attachments(const Json& content, const Attachments& all, FolderWriter& folder,
                      const Attachments& before) {
  std::vector<Json> entries;
  for (const auto& [name, each] : all) {
    const std::shared_ptr<const Attachment> old = find_attachment(before, name);
    const bool same = old && old->checksum() == each->checksum();
    const Json entry = same ? Json::object({{"checksum", each->checksum()}}) : each->save(folder);
    entries.push_back(entry.with("name", name));
  }
  return all.empty() ? content : content.with("attachments", Json::array(entries));
}

Attachments read_attachments(const FolderReader& folder, const Attachments& before) {
  Attachments all;
  for (const Json& entry : attachment_entries(folder)) {
    const std::string name = entry["name"].text();
    const std::shared_ptr<const Attachment> each = entry.has("file")
                                                       ? std::make_shared<Attachment>(folder, entry)
                                                       : find_attachment(before, name);
    if (!each || each->checksum() != entry["checksum"].text()) {
      fail(ErrorKind::damaged, folder.folder(), " is damaged: it lacks the attachment ",
           in_quotes(name));
    }
    all[name] = each;
  }
  return all;
}

void verify_attachments(const FolderReader& folder) {
  for (const Json& entry : attachment_entries(folder)) {
    if (entry.has("file")) Attachment(folder, entry).check();
  }
}

}  // namespace embertide
