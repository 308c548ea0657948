#pragma once

// A read-only hash table that is written in one pass. Its slots are in order of hash: each key is
// in its home slot, which grows with the hash, or as soon after that as the keys before it allow.
// docs/formats.md has the layout.

#include <array>
#include <atomic>
#include <span>
#include <string>

#include "embertide/base/hash.h"
#include "embertide/base/json.h"
#include "embertide/serve/appender.h"
#include "embertide/serve/row_cursor.h"

namespace embertide {

// Tables lie end to end in three arrays.
enum SlotArray : uint8_t { hash_array, row_array, checksum_array };

struct SlotLayout {
  // A search compares this many slots at once.
  static constexpr size_t window = 4;

  explicit SlotLayout(size_t bytes_a_row) : row_bytes(bytes_a_row) {}
  SlotLayout(size_t bytes_a_row, const Json& saved);
  Json json() const;

  uint64_t home(uint64_t hash) const {
    return static_cast<uint64_t>(__extension__ static_cast<unsigned __int128>(hash) * homes >> 64);
  }
  // Gaps keep keys near their homes. They cost little where rows are a value or two.
  bool roomy() const { return row_bytes <= 8; }
  // How far past its home a search is likely to read.
  size_t reach() const { return roomy() ? window - 1 : 8; }
  // The log of the slots that one checksum covers.
  unsigned group_bits() const;
  std::array<uint64_t, 3> array_bytes() const;

  size_t row_bytes;
  uint64_t keys = 0;
  uint64_t homes = 0;
  uint64_t slots = 0;
  uint64_t first = 0;  // from the first key's slot to the one after the last key's
  uint64_t end = 0;
};

class SlotWriter {
 public:
  // With an `expected` count of 0 there are no gaps, which suits a table that is only scanned.
  SlotWriter(std::span<Appender, 3> arrays, size_t row_bytes, uint64_t expected);

  // By rising hash.
  void add(uint64_t hash, const std::byte* row);
  SlotLayout finish();

 private:
  void put(uint64_t hash, const std::byte* row);
  void write_group();

  std::span<Appender, 3> arrays_;
  SlotLayout layout_;
  size_t group_slots_;
  uint64_t last_hash_ = 0;
  Buffer<uint64_t> hashes_;
  Buffer<std::byte> rows_;
};

// Safe from several threads. It checks each group of slots when it first reads from it, and throws
// if that is damaged.
class SlotTable {
 public:
  // `owner` keeps the arrays alive. `name` is for messages.
  SlotTable(const SlotLayout& layout, const std::array<const std::byte*, 3>& arrays,
            std::shared_ptr<const void> owner, std::string name);

  // As long as any row.
  static const std::byte* zeros();

  uint64_t size() const { return layout_.keys; }
  void check_all() const;
  // Starts to fetch what find() will read, unless there are keys enough for it to do that itself.
  void hint(std::span<const Key> keys) const;
  // Points rows[i] at the row of keys[i], or at zeros(), and starts to fetch it. Returns how many
  // keys have a row.
  size_t find(std::span<const Key> keys, const std::byte** rows) const;
  // The table must outlive it.
  std::unique_ptr<RowCursor> cursor() const;

 private:
  class Cursor;

  const std::byte* find_slowly(uint64_t hash, uint64_t from) const;
  uint64_t search(uint64_t hash, uint64_t from) const;
  // Makes sure of a slot's group, and of the window that starts at any slot of that.
  void check(uint64_t slot) const {
    if (all_sound_) return;
    if (sound_.get()[slot >> group_bits_].load(std::memory_order_relaxed) == 0) check_groups(slot);
  }
  void check_groups(uint64_t slot) const;
  void check_group(uint64_t group) const;

  SlotLayout layout_;
  unsigned group_bits_;
  const uint64_t* hashes_;
  const std::byte* rows_;
  const uint64_t* checksums_;
  std::shared_ptr<const void> owner_;
  std::string name_;
  std::shared_ptr<std::atomic<uint8_t>[]> sound_;  // for each group
  mutable std::atomic<bool> all_sound_{false};
};

}  // namespace embertide
