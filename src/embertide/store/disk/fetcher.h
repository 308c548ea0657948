#pragma once

#include <deque>
#include <span>
#include <vector>

#include "embertide/store/disk/read_set.h"
#include "embertide/store/memory/fresh_slots.h"
#include "embertide/store/memory/tiers.h"

namespace embertide {

// Brings rows from disk into memory. Its calls take parts whose slots say which keys are in memory.
//
// A read costs far more than its bytes. So a hint also takes the wanted records that lie near its
// own, and their rows come in *early*. Where wanted records are dense, a stretch of a segment is
// thus read once for many batches, and a record far from others takes no memory until it is due.
class Fetcher {
 public:
  explicit Fetcher(StoreContext& context) : context_(context) {}

  // Starts to read the other keys' records in the background. It changes no row and no index.
  void hint(std::span<const KeyPart> parts);
  // Loads those of the other keys that are on disk, for which there must be room, and lowers each
  // part's count of missing keys.
  void load(std::span<const KeyPart> parts, std::span<size_t> missing);
  // Loads the early rows that have been read. It may evict any row.
  void load_early();

 private:
  struct Hint {
    std::shared_ptr<ReadSet> records;
    Outcome done;      // not valid once it has been waited for
    size_t asked = 0;  // the first records; the rest are early
    size_t taken = 0;
    size_t age = 0;                                // in hints
    std::vector<std::pair<Tiers*, size_t>> early;  // their counts, until they are loaded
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
  // Returns the bytes of those that are left.
  size_t retire_hints();
  static void add_neighbours(Hint& hint, Tiers& tiers, std::span<const Candidate> candidates,
                             size_t most_bytes);
  void wait_for(Hint& hint);
  void load_early(Hint& hint);
  void read(std::span<const KeyPart> parts, Candidates& candidates, ReadSet& rest);
  // Leaves the candidates that matched.
  void install(std::span<const KeyPart> parts, Candidates& candidates, bool early);
  static void keep_matches(const KeyPart& part, std::vector<Candidate>& candidates);
  static void copy_rows(const KeyPart& part, std::span<const Candidate> matches,
                        std::span<const Slot> slots);
  static void link_rows(const KeyPart& part, std::span<const Candidate> matches, bool early);

  StoreContext& context_;
  std::deque<Hint> hints_;
  std::shared_ptr<ReadSet> spare_;
  FreshSlots fresh_;
};

}  // namespace embertide
