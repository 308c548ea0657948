#pragma once

// A run is a file of spellings that is never changed. Each feature has a stretch of it, in order of
// mix64(key), as an export's rows are. docs/formats.md has the bytes.

#include <map>
#include <string_view>

#include "embertide/base/buffer.h"
#include "embertide/store/disk/spill_folder.h"
#include "embertide/store/saved/saved_folder.h"

namespace embertide {

inline constexpr size_t spelling_block_bytes = size_t{16} << 10;  // unless one id needs more

struct SpellingRun {
  struct Stretch {
    uint64_t begin = 0;
    uint64_t end = 0;
  };

  // An empty one, whose name goes from the folder when it ends.
  SpellingRun(FileSystem& files, std::shared_ptr<SpillFolder> folder);
  SpellingRun(const FolderReader& folder, const Json& entry);
  SpellingRun(const SpellingRun&) = delete;
  SpellingRun& operator=(const SpellingRun&) = delete;
  ~SpellingRun();

  // Returns its entry in the manifest.
  Json include_in(FolderWriter& folder);

  std::string name;
  std::string path;  // where it was made or opened
  std::unique_ptr<File> file;
  uint64_t bytes = 0;
  std::map<std::string, Stretch> features;

 private:
  FileSystem* files_ = nullptr;
  std::shared_ptr<SpillFolder> scratch_;
  uint64_t generation_ = 0;
  bool synced_ = false;
  std::string saved_path_;
};

using SpellingRuns = std::vector<std::shared_ptr<SpellingRun>>;

// Fills an empty run, feature by feature.
class SpellingWriter {
 public:
  explicit SpellingWriter(SpellingRun& run) : run_(run) {}

  // By rising hash.
  void add(uint64_t hash, std::string_view text);
  // Gives the feature what has been added since the last call.
  void end_feature(const std::string& feature);
  void finish();

 private:
  void write_block();

  SpellingRun& run_;
  uint64_t begin_ = 0;
  Buffer<char> block_;
};

// One pass over the spellings of some features in some runs, by rising hash, with each hash once.
class SpellingCursor {
 public:
  SpellingCursor(SpellingRuns runs, const std::vector<std::string>& features);

  bool done() const { return heap_.empty(); }
  // Only until it is done.
  uint64_t hash() const { return heap_.front().hash; }
  std::string_view text() const { return heap_.front().text; }
  void next();

 private:
  struct Reader {
    const SpellingRun* run;
    SpellingRun::Stretch left;
    Buffer<char> block;
    size_t taken = 0;
    uint64_t hash = 0;
    std::string_view text;

    bool next();
    void read_block();
    [[noreturn]] void damaged() const;
  };

  SpellingRuns runs_;
  std::vector<Reader> heap_;
};

// Writes all that the runs hold to an empty one.
void merge_spellings(const SpellingRuns& runs, SpellingRun& out);

// Those of all shards of a saved store.
SpellingRuns saved_spellings(const FolderReader& folder);
// Reads them all, and throws if one is damaged.
void verify_spellings(const FolderReader& folder);

inline constexpr uint64_t spellings_version = 1;

}  // namespace embertide
