#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "embertide/base/buffer.h"
#include "embertide/base/function_ref.h"
#include "embertide/store/memory/row_pool.h"

namespace embertide {

// A table's keys fall into shards. Every id of a batch is asked for its shard, so that is one
// multiply.
inline constexpr unsigned shard_bits = 5;
inline constexpr size_t shard_count = size_t{1} << shard_bits;
// Which of 2^bits equal shares of all keys has this one, for `bits` from 1. Finer shares divide
// coarser ones.
inline size_t share_of(Key key, unsigned bits) {
  return key * 0x9e3779b97f4a7c15ULL >> (64 - bits);
}
inline size_t shard_of(Key key) { return share_of(key, shard_bits); }

// Maps a table's keys to slots. It keeps one byte of each key's hash, and finds the key itself in
// the row's header, so no key value is reserved.
//
// Shards grow one at a time, and threads may change different shards at once.
class KeyIndex {
 public:
  // Shards of more than a few buckets stay this compact as they grow and shrink.
  static constexpr size_t most_bytes_a_key = 12;

  explicit KeyIndex(const RowPool& pool) : pool_(pool) {}

  size_t size() const;
  size_t bytes() const;
  // Writes each key's slot, or `no_row`, and returns how many had none.
  size_t find(std::span<const Key> keys, Slot* slots) const;
  Slot find(Key key) const;
  void prefetch(Key key) const;
  // The key must be absent, and the slot's header must hold it.
  void insert(Key key, Slot slot);
  // The key must be present with this slot.
  void erase(Key key, Slot slot);

 private:
  static constexpr size_t bucket_slots = 12;

  // One cache line.
  struct Bucket {
    std::array<uint8_t, bucket_slots> tags;  // 0 marks a free place
    uint32_t passed;                         // keys that found this bucket full and went on
    std::array<Slot, bucket_slots> slots;

    // Bit i is set if tags[i] is `tag`.
    unsigned matches(uint8_t tag) const;
  };

  struct Shard {
    Buffer<Bucket> buckets;
    size_t size = 0;

    size_t home(uint64_t hash) const;
    size_t after(size_t bucket) const { return bucket + 1 == buckets.size() ? 0 : bucket + 1; }
    void place(uint64_t hash, Slot slot);
  };

  void for_each(size_t shard, FunctionRef<void(Slot)> visit) const;
  Slot search(Key key, uint64_t hash) const;
  void rebuild(size_t shard, size_t buckets);

  const RowPool& pool_;
  std::array<Shard, shard_count> shards_;
};

}  // namespace embertide
