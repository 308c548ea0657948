#include "embertide/store/saved_folder.h"

#include <random>

#include "embertide/base/error.h"
#include "embertide/base/hash.h"

namespace embertide {
namespace {

constexpr uint64_t max_manifest_bytes = uint64_t{256} << 20;
constexpr std::string_view hex_digits = "0123456789abcdef";

std::string hex(uint64_t value) {
  std::string text(16, '0');
  for (size_t i = text.size(); i-- > 0; value /= 16) text[i] = hex_digits[value % 16];
  return text;
}

bool is_own_file(const std::string& name) {
  if (name.find_first_not_of(hex_digits) != 16) return false;
  const std::string suffix = name.substr(16);
  return suffix == ".seg" || suffix == ".blob" || suffix == ".tmp";
}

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

Json read_manifest(FileSystem& files, const std::string& folder) {
  const std::string path = join_path(folder, manifest_name);
  const std::unique_ptr<File> file = files.open(path);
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
  if (manifest.get("checksum", {}).dump() != Json(hex(hash_text(content.dump()))).dump()) {
    fail(ErrorKind::damaged, path, " is damaged: its checksum does not match");
  }
  return content;
}

}  // namespace

std::string unique_file_name(const char* suffix) {
  std::random_device entropy;
  return cat(hex(uint64_t{entropy()} << 32 | entropy()), ".", suffix);
}

void check_replaceable(FileSystem& files, const std::string& folder, const std::string& kind) {
  if (folder.empty()) invalid("the path to save to is empty");
  const PathKind found = files.kind(folder);
  if (found == PathKind::absent) return;
  if (found == PathKind::file) invalid("cannot save to ", folder, ": it is a file, not a folder");
  if (files.kind(join_path(folder, manifest_name)) != PathKind::absent) {
    const std::string held = read_manifest(files, folder)["kind"].text();
    if (held != kind) invalid("cannot save a ", kind, " to ", folder, ": it holds a ", held);
    return;
  }
  for (const std::string& name : files.list(folder)) {
    if (is_own_file(name) || name.starts_with('.') || name == "lost+found") continue;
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
}

FolderWriter::~FolderWriter() {
  if (committed_) return;
  for (const std::string& name : written_) discard(name);
}

void FolderWriter::discard(const std::string& name) noexcept {
  try {
    files_.remove(join_path(folder_, name));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next commit removes it
  }
}

std::unique_ptr<File> FolderWriter::create(const std::string& name) {
  std::unique_ptr<File> file = files_.create(join_path(folder_, name));
  written_.insert(name);
  return file;
}

Json FolderWriter::write_blob(std::span<const std::byte> bytes) {
  const std::string name = unique_file_name("blob");
  const std::unique_ptr<File> file = create(name);
  file->write(0, bytes);
  file->sync();
  return Json::object({{"file", name},
                       {"bytes", bytes.size()},
                       {"checksum", hex(hash_bytes(bytes.data(), bytes.size()))}});
}

void FolderWriter::commit(const Json& content) {
  const Json whole = content.with("kind", kind_);
  const Json manifest = Json::object({{"format", "embertide"},
                                      {"version", format_version},
                                      {"checksum", hex(hash_text(whole.dump()))},
                                      {"content", whole}});
  const std::string text = manifest.dump(1) + "\n";
  const std::string draft = unique_file_name("tmp");
  const std::unique_ptr<File> file = create(draft);
  file->write(0, std::as_bytes(std::span(text)));
  file->sync();
  // The named files must be durable before the manifest is, and it before the old files go.
  files_.sync_folder(folder_);
  files_.rename(join_path(folder_, draft), join_path(folder_, manifest_name));
  committed_ = true;
  files_.sync_folder(folder_);
  for (const std::string& name : files_.list(folder_)) {
    if (is_own_file(name) && !written_.contains(name)) discard(name);
  }
}

FolderReader::FolderReader(FileSystem& files, std::string folder)
    : files_(files), folder_(std::move(folder)) {
  const PathKind found = files_.kind(folder_);
  if (found == PathKind::absent) fail(ErrorKind::not_found, "no such folder: ", folder_);
  if (found == PathKind::file || files_.kind(join_path(folder_, manifest_name)) != PathKind::file) {
    invalid(folder_, " is not a saved model or store: it holds no ", manifest_name);
  }
  lock_ = files_.lock(folder_, LockMode::shared);
  content_ = read_manifest(files_, folder_);
}

std::string FolderReader::path(const Json& name) const {
  if (!is_own_file(name.text())) {
    fail(ErrorKind::damaged, folder_, " is damaged: its manifest names ", in_quotes(name.text()));
  }
  return join_path(folder_, name.text());
}

std::unique_ptr<File> FolderReader::open(const Json& name, uint64_t bytes) const {
  std::unique_ptr<File> file = files_.open(path(name));
  if (file->size() != bytes) {
    fail(ErrorKind::damaged, path(name), " is damaged or cut off: it has ", file->size(),
         " bytes, not ", bytes);
  }
  return file;
}

void FolderReader::read_blob(const Json& entry, std::span<std::byte> bytes) const {
  open(entry["file"], bytes.size())->read(0, bytes);
  if (hex(hash_bytes(bytes.data(), bytes.size())) != entry["checksum"].text()) {
    fail(ErrorKind::damaged, path(entry["file"]), " is damaged: its checksum does not match");
  }
}

}  // namespace embertide
