#pragma once

#include <atomic>

#include "embertide/base/fork.h"
#include "embertide/data/spelling.h"
#include "embertide/store/disk/disk.h"
#include "embertide/store/spelling/spelling_run.h"

namespace embertide {

// Keeps any number of ids' spellings in a fixed amount of memory. New ones collect in a buffer,
// which is sorted into a run when it is full. Merging runs drops the repeats, so nothing is ever
// looked up on disk. It needs no lock of the store's.
class Spellings final : public SpellingKeeper {
 public:
  // What it should be given of a store's budget.
  static size_t bytes_within(size_t budget);

  Spellings(DiskOptions disk, size_t bytes, SpellingRuns runs = {});

  uint64_t id() const override { return id_; }
  bool has(uint64_t feature, Key key) const override;
  // If it throws, what it had is still there.
  void add(const std::string& feature, const SpelledIds& ids) override;

  // Puts all that has been added into the folder, and returns the entry for the manifest.
  Json save(FolderWriter& folder);

 private:
  struct Entry {
    uint64_t hash;
    uint32_t feature;  // a place in `features_`
    uint32_t start;    // in `letters_`
    size_t length;
  };

  std::atomic<uint64_t>& recent(uint64_t mark) const;
  std::shared_ptr<SpellingRun> new_run();
  void write_buffer();
  SpellingRuns runs_to_merge();
  void merge(std::unique_lock<ForkAwareMutex>& lock);

  DiskOptions disk_;
  uint64_t id_;
  size_t part_bytes_;  // for each of the next three
  // Marks of the ids that came last, so that frequent ones are seldom written again.
  mutable std::vector<std::atomic<uint64_t>> recent_;

  ForkAwareMutex mutex_;  // for the rest
  Buffer<Entry> entries_;
  Buffer<char> letters_;
  std::vector<std::string> features_;
  std::shared_ptr<SpillFolder> folder_;
  SpellingRuns runs_;
  bool merging_ = false;
};

}  // namespace embertide
