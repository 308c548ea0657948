#include "embertide/store/spelling/spelling_run.h"

#include <cstring>
#include <set>

#include "embertide/base/error.h"
#include "embertide/base/fork.h"
#include "embertide/base/hash.h"

namespace embertide {
namespace {

struct SpellingBlockHead {
  uint64_t bytes;  // of its records
  uint64_t checksum;
};

constexpr size_t spelling_head_bytes = sizeof(uint64_t) + sizeof(uint32_t);

// The heap's front has the least hash. Of two spellings of one key, it has the least.
constexpr auto spelled_later = [](const auto& a, const auto& b) {
  return a.hash != b.hash ? a.hash > b.hash : a.text > b.text;
};

}  // namespace

SpellingRun::SpellingRun(FileSystem& files, std::shared_ptr<SpillFolder> folder)
    : name(unique_file_name("blob")),
      path(join_path(folder->path(), name)),
      file(files.create(path, Caching::normal)),
      files_(&files),
      scratch_(std::move(folder)),
      generation_(fork_generation()) {}

SpellingRun::SpellingRun(const FolderReader& folder, const Json& entry)
    : name(entry["file"].text()),
      path(folder.path(entry["file"])),
      file(folder.open(entry["file"], entry["bytes"].integer(), Caching::normal)),
      bytes(file->size()),
      synced_(true) {
  for (const Json& each : entry["features"].items()) {
    const uint64_t end = each["end"].integer(0, bytes);
    features[each["name"].text()] = {each["begin"].integer(0, end), end};
  }
}

SpellingRun::~SpellingRun() {
  if (scratch_ && generation_ == fork_generation()) try_remove(*files_, path);
}

Json SpellingRun::include_in(FolderWriter& folder) {
  if (!synced_) file->sync();
  synced_ = true;
  folder.include(name, *file, {path, saved_path_});
  saved_path_ = folder.path(name);
  std::vector<Json> stretches;
  stretches.reserve(features.size());
  for (const auto& [feature, own] : features)
    stretches.push_back(Json::object({{"name", feature}, {"begin", own.begin}, {"end", own.end}}));
  return Json::object({{"file", name}, {"bytes", bytes}, {"features", Json::array(stretches)}});
}

void SpellingWriter::add(uint64_t hash, std::string_view text) {
  if (text.size() > UINT32_MAX) invalid("an id of ", size_text(text.size()), " cannot be kept");
  const auto length = static_cast<uint32_t>(text.size());
  if (block_.size() + spelling_head_bytes + length > spelling_block_bytes) write_block();
  if (block_.empty()) block_.resize(sizeof(SpellingBlockHead));
  std::memcpy(block_.extend(sizeof hash), &hash, sizeof hash);
  std::memcpy(block_.extend(sizeof length), &length, sizeof length);
  block_.append(text);
}

void SpellingWriter::write_block() {
  if (block_.empty()) return;
  SpellingBlockHead head = {block_.size() - sizeof head, 0};
  head.checksum = hash_bytes(&block_[sizeof head], head.bytes, run_.bytes);
  std::memcpy(block_.data(), &head, sizeof head);
  run_.file->write(run_.bytes, std::as_bytes(std::span(block_)));
  run_.bytes += block_.size();
  block_.clear();
}

void SpellingWriter::end_feature(const std::string& feature) {
  write_block();
  if (run_.bytes > begin_) run_.features[feature] = {begin_, run_.bytes};
  begin_ = run_.bytes;
}

// A copy to another file system takes whole disk blocks.
void SpellingWriter::finish() {
  block_.assign(round_up(run_.bytes, disk_block) - run_.bytes, 0);
  if (!block_.empty()) run_.file->write(run_.bytes, std::as_bytes(std::span(block_)));
  run_.bytes += block_.size();
}

bool SpellingCursor::Reader::next() {
  if (taken == block.size()) {
    if (left.begin == left.end) return false;
    read_block();
  }
  uint32_t length = 0;
  if (block.size() - taken < spelling_head_bytes) damaged();
  std::memcpy(&hash, &block[taken], sizeof hash);
  std::memcpy(&length, &block[taken + sizeof hash], sizeof length);
  taken += spelling_head_bytes;
  if (block.size() - taken < length) damaged();
  text = {block.data() + taken, length};
  taken += length;
  return true;
}

void SpellingCursor::Reader::read_block() {
  SpellingBlockHead head = {};
  if (left.end - left.begin < sizeof head) damaged();
  run->file->read(left.begin, std::as_writable_bytes(std::span(&head, 1)));
  if (head.bytes == 0 || head.bytes > left.end - left.begin - sizeof head) damaged();
  block.reserve(spelling_block_bytes);
  block.resize(head.bytes);
  run->file->read(left.begin + sizeof head, std::as_writable_bytes(std::span(block)));
  if (hash_bytes(block.data(), block.size(), left.begin) != head.checksum) damaged();
  left.begin += sizeof head + head.bytes;
  taken = 0;
}

void SpellingCursor::Reader::damaged() const {
  fail(ErrorKind::damaged, run->path, " is damaged: its spellings do not match their checksum");
}

SpellingCursor::SpellingCursor(SpellingRuns runs, const std::vector<std::string>& features)
    : runs_(std::move(runs)) {
  for (const auto& run : runs_) {
    for (const std::string& feature : features) {
      const auto found = run->features.find(feature);
      if (found == run->features.end()) continue;
      Reader reader = {run.get(), found->second};
      if (reader.next()) heap_.push_back(std::move(reader));
    }
  }
  std::ranges::make_heap(heap_, spelled_later);
}

void SpellingCursor::next() {
  for (const uint64_t passed = hash(); !done() && hash() == passed;) {
    std::ranges::pop_heap(heap_, spelled_later);
    if (heap_.back().next()) {
      std::ranges::push_heap(heap_, spelled_later);
    } else {
      heap_.pop_back();
    }
  }
}

void merge_spellings(const SpellingRuns& runs, SpellingRun& out) {
  std::set<std::string> features;
  for (const auto& run : runs) {
    for (const auto& entry : run->features) features.insert(entry.first);
  }
  SpellingWriter writer(out);
  for (const std::string& feature : features) {
    for (SpellingCursor all(runs, {feature}); !all.done(); all.next())
      writer.add(all.hash(), all.text());
    writer.end_feature(feature);
  }
  writer.finish();
}

SpellingRuns saved_spellings(const FolderReader& folder) {
  SpellingRuns runs;
  for (const Json& shard : folder.content()["store"]["shards"].items()) {
    if (!shard.has("spellings")) continue;
    if (const uint64_t version = shard["spellings"]["version"].integer(1);
        version > spellings_version) {
      invalid(folder.folder(), " has spellings of version ", version,
              ", and this release reads up to version ", spellings_version, "; upgrade Embertide");
    }
    for (const Json& entry : shard["spellings"]["runs"].items())
      runs.push_back(std::make_shared<SpellingRun>(folder, entry));
  }
  return runs;
}

void verify_spellings(const FolderReader& folder) {
  for (const auto& run : saved_spellings(folder)) {
    for (const auto& entry : run->features) {
      SpellingCursor all({run}, {entry.first});
      while (!all.done()) all.next();
    }
  }
}

}  // namespace embertide
