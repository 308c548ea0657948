#pragma once

#include <array>
#include <cstdint>

#include "embertide/store/index/key_index.h"

namespace embertide {

// Finds the records of a table's keys that are not in memory. An entry is 64 bits: a fingerprint of
// the key, then a location. The key itself is in the record, so a match must be checked there.
//
// A shard is an open-addressed table kept in sorted order, which stays fast when it is 92% full and
// can be resized without the keys. Threads may change different shards at once.
class DiskIndex {
 public:
  // With the records' liveness bits, and one shard held twice while it is resized.
  static constexpr size_t most_bytes_a_key = 10;

  size_t size() const;
  size_t bytes() const;
  void reserve(size_t keys);

  void prefetch(Key key) const { prefetch_lines(key, 2); }
  // A change moves the entries up to the next free place, which is some lines away.
  void prefetch_to_change(Key key) const { prefetch_lines(key, 5); }
  // Calls `visit` with every location that may hold the key.
  void find(Key key, FunctionRef<void(Location)> visit) const;
  // The same for each key whose slot is `no_row`, with its place among the keys.
  void find(std::span<const Key> keys, const Slot* slots,
            FunctionRef<void(size_t, Location)> visit) const;
  void insert(Key key, Location location);
  // The entry must be present.
  void erase(Key key, Location location);

 private:
  struct Shard {
    Buffer<uint64_t> entries;  // 0 is free; the last one always is
    size_t homes = 0;          // entries past these only take overflow
    size_t size = 0;

    size_t home(uint64_t entry) const;
    // The first place, from the entry's home, that is free or holds no smaller entry.
    size_t lower_bound(uint64_t entry) const;
    void rebuild(size_t new_homes);
  };

  void prefetch_lines(Key key, size_t count) const;

  std::array<Shard, shard_count> shards_;
};

}  // namespace embertide
