#pragma once

#include <deque>
#include <span>
#include <vector>

#include "embertide/store/disk/read_set.h"
#include "embertide/store/memory/fresh_slots.h"
#include "embertide/store/memory/tiers.h"

namespace embertide {

// Brings rows from disk into memory. Both calls take parts whose slots say which keys are in
// memory.
class Fetcher {
 public:
  explicit Fetcher(StoreContext& context) : context_(context) {}

  // Starts to read the other keys' records in the background. It changes no row and no index.
  void hint(std::span<const KeyPart> parts);
  // Loads those of the other keys that are on disk, for which there must be room, and lowers each
  // part's count of missing keys.
  void load(std::span<const KeyPart> parts, std::span<size_t> missing);

 private:
  struct Hint {
    std::shared_ptr<ReadSet> records;
    Outcome done;  // not valid once it has been waited for
    size_t taken = 0;
    size_t age = 0;  // in hints
  };

  // A record that may be a missing key's.
  struct Candidate {
    size_t key;  // its place in the part
    Location location;
    RecordAddress address;
    const std::byte* record;  // null if it is neither buffered nor hinted
    Hint* hint;
  };
  using Candidates = std::vector<std::vector<Candidate>>;  // by part

  Candidates find_candidates(std::span<const KeyPart> parts);
  void add_candidates(const KeyPart& part, std::vector<Candidate>& found);
  void read(std::span<const KeyPart> parts, Candidates& candidates, ReadSet& rest);
  void wait_for_hints(const Candidates& candidates);
  static void keep_matches(const KeyPart& part, std::vector<Candidate>& candidates);
  static void copy_rows(const KeyPart& part, std::span<const Candidate> matches,
                        std::span<const Slot> slots);
  static void link_rows(const KeyPart& part, std::span<const Candidate> matches);

  StoreContext& context_;
  std::deque<Hint> hints_;
  FreshSlots fresh_;
};

}  // namespace embertide
