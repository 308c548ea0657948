#include "embertide/store/saved/saved_folder.h"

#include <random>

#include "embertide/base/error.h"
#include "embertide/base/hash.h"
#include "embertide/base/memory.h"
#include "embertide/store/saved/format_version.h"

namespace embertide {
namespace {

constexpr uint64_t max_manifest_bytes = uint64_t{256} << 20;
constexpr std::string_view hex_digits = "0123456789abcdef";

Json parse_manifest(const std::string& path, const std::string& text) {
  try {
    Json manifest = Json::parse(text);
    manifest["format"].choice({"embertide"});
    manifest["version"].integer(1);
    return manifest;
  } catch (const Error& error) {
    fail(ErrorKind::damaged, path, " is damaged, or is not a manifest: ", error.what());
  }
}

// A manifest that no reader would take must not replace one that they do.
void check_readable(const std::string& folder, const std::string& manifest) {
  try {
    if (manifest.size() > max_manifest_bytes) invalid("it is larger than the limit of 256 MiB");
    Json::parse(manifest);
  } catch (const Error& error) {
    invalid("cannot save to ", folder, ": its manifest could not be read again: ", error.what());
  }
}

Json read_manifest(FileSystem& files, const std::string& folder) {
  const std::string path = join_path(folder, manifest_name);
  const std::unique_ptr<File> file = files.open(path, Caching::normal);
  if (file->size() > max_manifest_bytes) {
    fail(ErrorKind::damaged, path, " is larger than a manifest's limit of 256 MiB");
  }
  std::string text(file->size(), '\0');
  file->read(0, std::as_writable_bytes(std::span(text)));
  const Json manifest = parse_manifest(path, text);
  if (const uint64_t version = manifest["version"].integer(); version > format_version) {
    invalid(folder, " has format version ", version, ", and this release reads up to version ",
            format_version, "; upgrade Embertide");
  }
  Json content = manifest.get("content", {});
  if (manifest.get("checksum", {}).dump() != Json(hex_text(hash_text(content.dump()))).dump()) {
    fail(ErrorKind::damaged, path, " is damaged: its checksum does not match");
  }
  return content;
}

}  // namespace

std::string unique_file_name(const char* suffix) {
  std::random_device entropy;
  return cat(hex_text(uint64_t{entropy()} << 32 | entropy()), ".", suffix);
}

bool is_own_file(const std::string& name) {
  if (name.find_first_not_of(hex_digits) != 16) return false;
  const std::string suffix = name.substr(16);
  return suffix == ".seg" || suffix == ".blob" || suffix == ".tmp";
}

void copy_blocks(const File& from, File& to) {
  const Memory buffer(size_t{256} << 10);
  for (uint64_t done = 0, size = from.size(); done < size; done += buffer.size()) {
    const std::span bytes(buffer.bytes(), std::min(buffer.size(), size - done));
    from.read(done, bytes);
    to.write(done, bytes);
  }
}

void check_replaceable(FileSystem& files, const std::string& folder, const std::string& kind) {
  if (folder.empty()) invalid("the path to save to is empty");
  const PathKind found = files.kind(folder);
  if (found == PathKind::absent) return;
  if (found == PathKind::file) invalid("cannot save to ", folder, ": it is a file, not a folder");
  if (files.kind(join_path(folder, manifest_name)) != PathKind::absent) {
    const std::string held = read_manifest(files, folder)["kind"].text();
    if (held != kind)
      invalid("cannot save ", a_or_an(kind), " to ", folder, ": it holds ", a_or_an(held));
    return;
  }
  for (const std::string& name : files.list(folder)) {
    if (is_own_file(name) || name.starts_with('.') || name == "lost+found") continue;
    if (name.starts_with(spill_folder_name) || name == checkpoints_name || name == logs_name)
      continue;
    invalid("cannot save to ", folder, ": it is not an Embertide ", kind, " and it holds ",
            in_quotes(name), "; choose a new or empty folder");
  }
}

FolderWriter::FolderWriter(FileSystem& files, std::string folder, std::string kind)
    : files_(files), folder_(std::move(folder)), kind_(std::move(kind)) {
  check_replaceable(files_, folder_, kind_);
  if (files_.kind(folder_) == PathKind::absent) {
    files_.make_folder(folder_);
    files_.sync_folder(join_path(folder_, ".."));
  }
  lock_ = files_.lock(folder_, LockMode::exclusive);
  const bool replaces = files_.kind(path(manifest_name)) != PathKind::absent;
  // Readers on other hosts show only here. Those that come later will meet the folder's lock.
  if (replaces) files_.lock(path(manifest_name), LockMode::exclusive);
  if (lock_->enforced()) remove_unnamed(replaces ? read_manifest(files_, folder_).dump() : "");
}

void FolderWriter::remove_unnamed(const std::string& manifest) {
  std::vector<std::string> names = files_.list(folder_);
  std::erase_if(names, [&](const std::string& name) {
    return !is_own_file(name) || manifest.find(name) != std::string::npos;
  });
  // They may be the state before this manifest, which a power cut could still bring back.
  if (!names.empty()) files_.sync_folder(folder_);
  for (const std::string& name : names) try_remove(files_, path(name));
}

FolderWriter::~FolderWriter() {
  if (committed_) return;
  // What cannot be removed now goes at the next commit.
  for (const std::string& name : written_) try_remove(files_, path(name));
}

std::unique_ptr<File> FolderWriter::create(const std::string& name, Caching caching) {
  std::unique_ptr<File> file = files_.create(path(name), caching);
  written_.insert(name);
  return file;
}

void FolderWriter::include(const std::string& name, const File& file,
                           const std::vector<std::string>& paths) {
  include(name, paths, Caching::direct, [&](File& copy) { copy_blocks(file, copy); });
}

void FolderWriter::include(const std::string& name, const std::vector<std::string>& paths,
                           Caching caching, FunctionRef<void(File&)> write) {
  kept_.insert(name);
  // Names are unique and files appear whole, so the name stands for the bytes.
  if (files_.kind(path(name)) == PathKind::file) return;
  written_.insert(name);
  for (const std::string& source : paths) {
    if (!source.empty() && files_.link(source, path(name))) return;
    // Another process may have the same segment, after a load by more processes than saved it.
    if (files_.kind(path(name)) == PathKind::file) return;
  }
  const std::string draft = unique_file_name("tmp");
  const std::unique_ptr<File> copy = create(draft, caching);
  write(*copy);
  copy->sync();
  files_.rename(path(draft), path(name));
}

Json FolderWriter::write_blob(const std::vector<std::span<const std::byte>>& pieces) {
  const std::string name = unique_file_name("blob");
  const std::unique_ptr<File> file = create(name, Caching::normal);
  kept_.insert(name);
  uint64_t size = 0;
  uint64_t checksum = 0;
  for (const std::span<const std::byte> piece : pieces) {
    file->write(size, piece);
    size += piece.size();
    checksum = hash_bytes(piece.data(), piece.size(), checksum);
  }
  file->sync();
  return Json::object({{"file", name}, {"bytes", size}, {"checksum", hex_text(checksum)}});
}

void FolderWriter::take_over(const std::string& name) {
  if (files_.kind(path(name)) != PathKind::file) {
    fail(ErrorKind::io, "cannot save to ", folder_, ": the processes do not all see that folder");
  }
  kept_.insert(name);
}

void FolderWriter::commit(const Json& content) {
  const Json whole = content.with("kind", kind_);
  const Json manifest = Json::object({{"format", "embertide"},
                                      {"version", version_needed(whole)},
                                      {"checksum", hex_text(hash_text(whole.dump()))},
                                      {"content", whole}});
  const std::string text = manifest.dump(1) + "\n";
  check_readable(folder_, text);
  const std::string draft = unique_file_name("tmp");
  const std::unique_ptr<File> file = create(draft, Caching::normal);
  file->write(0, std::as_bytes(std::span(text)));
  file->sync();
  // The named files must be durable before the manifest is, and it before the old files go.
  files_.sync_folder(folder_);
  files_.rename(path(draft), path(manifest_name));
  committed_ = true;
  files_.sync_folder(folder_);
  for (const std::string& name : files_.list(folder_)) {
    if (is_own_file(name) && !kept_.contains(name)) try_remove(files_, path(name));
  }
}

FolderReader::FolderReader(FileSystem& files, std::string folder)
    : files_(files), folder_(std::move(folder)) {
  const PathKind found = files_.kind(folder_);
  if (found == PathKind::absent) fail(ErrorKind::not_found, "no such folder: ", folder_);
  if (found == PathKind::file || files_.kind(join_path(folder_, manifest_name)) != PathKind::file) {
    invalid(folder_, " is not a saved model, export or store: it holds no ", manifest_name);
  }
  manifest_lock_ = files_.lock(join_path(folder_, manifest_name), LockMode::shared);
  lock_ = files_.lock(folder_, LockMode::shared);
  content_ = read_manifest(files_, folder_);
}

std::string FolderReader::path(const Json& name) const {
  if (!is_own_file(name.text())) {
    fail(ErrorKind::damaged, folder_, " is damaged: its manifest names ", in_quotes(name.text()));
  }
  return join_path(folder_, name.text());
}

std::unique_ptr<File> FolderReader::open(const Json& name, uint64_t bytes, Caching caching) const {
  std::unique_ptr<File> file = files_.open(path(name), caching);
  if (file->size() != bytes) {
    fail(ErrorKind::damaged, path(name), " is damaged or cut off: it has ", file->size(),
         " bytes, not ", bytes);
  }
  return file;
}

void FolderReader::read_blob(const Json& entry,
                             const std::vector<std::span<std::byte>>& pieces) const {
  uint64_t size = 0;
  for (const std::span<std::byte> piece : pieces) size += piece.size();
  const std::unique_ptr<File> file = open(entry["file"], size, Caching::normal);
  uint64_t offset = 0;
  uint64_t checksum = 0;
  for (const std::span<std::byte> piece : pieces) {
    file->read(offset, piece);
    offset += piece.size();
    checksum = hash_bytes(piece.data(), piece.size(), checksum);
  }
  if (hex_text(checksum) != entry["checksum"].text()) {
    fail(ErrorKind::damaged, path(entry["file"]), " is damaged: its checksum does not match");
  }
}

}  // namespace embertide
