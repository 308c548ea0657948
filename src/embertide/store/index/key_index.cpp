#include "embertide/store/index/key_index.h"

#include <algorithm>
#include <bit>
#include <cstring>

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

namespace embertide {
namespace {

static_assert(std::endian::native == std::endian::little);

// Of a bucket's 12 places, at most this many are in use on average.
constexpr size_t fullest_bucket = 10;

uint8_t tag_of(uint64_t hash) { return std::max<uint8_t>(static_cast<uint8_t>(hash), 1); }

// Whether a key is present cannot be predicted, so a probe selects by masks and not by branches.
uint32_t mask_if(bool condition) { return 0U - static_cast<uint32_t>(condition); }

}  // namespace

inline unsigned KeyIndex::Bucket::matches(uint8_t tag) const {
#if defined(__SSE2__)
  const __m128i front = _mm_load_si128(reinterpret_cast<const __m128i*>(this));
  const __m128i same = _mm_cmpeq_epi8(front, _mm_set1_epi8(static_cast<char>(tag)));
  return static_cast<unsigned>(_mm_movemask_epi8(same)) & 0xfffU;
#else
  const auto zero_bytes = [](uint64_t word) {
    constexpr uint64_t low = 0x7f7f7f7f7f7f7f7fULL;
    const uint64_t high_bits = ~(((word & low) + low) | word | low);
    return static_cast<unsigned>((high_bits >> 7) * 0x0102040810204080ULL >> 56);
  };
  uint64_t first = 0;
  uint32_t second = 0;
  std::memcpy(&first, tags.data(), sizeof first);
  std::memcpy(&second, &tags[sizeof first], sizeof second);
  const uint64_t pattern = tag * 0x0101010101010101ULL;
  return zero_bytes(first ^ pattern) | (zero_bytes(second ^ pattern) & 0xfU) << 8;
#endif
}

size_t KeyIndex::Shard::home(uint64_t hash) const { return (hash >> 32) * buckets.size() >> 32; }

void KeyIndex::Shard::place(uint64_t hash, Slot slot) {
  for (size_t index = home(hash);; index = after(index)) {
    Bucket& bucket = buckets[index];
    if (const unsigned free = bucket.matches(0); free != 0) {
      const auto at = static_cast<size_t>(std::countr_zero(free));
      bucket.tags[at] = tag_of(hash);
      bucket.slots[at] = slot;
      return;
    }
    ++bucket.passed;
  }
}

size_t KeyIndex::size() const {
  size_t total = 0;
  for (const Shard& shard : shards_) total += shard.size;
  return total;
}

size_t KeyIndex::bytes() const {
  size_t total = 0;
  for (const Shard& shard : shards_) total += shard.buckets.size() * sizeof(Bucket);
  return total;
}

Slot KeyIndex::search(Key key, uint64_t hash) const {
  const Shard& shard = shards_[shard_of(key)];
  size_t index = shard.home(hash);
  for (size_t seen = 0; seen < shard.buckets.size(); ++seen, index = shard.after(index)) {
    const Bucket& bucket = shard.buckets[index];
    for (unsigned hits = bucket.matches(tag_of(hash)); hits != 0; hits &= hits - 1) {
      const Slot slot = bucket.slots[static_cast<size_t>(std::countr_zero(hits))];
      if (pool_.headers()[slot].key == key) return slot;
    }
    if (bucket.passed == 0) break;
  }
  return no_row;
}

Slot KeyIndex::find(Key key) const { return search(key, mix64(key)); }

// A probe misses the cache twice, at the bucket and at the header. Keys pass through those stages
// some way apart, so that the misses overlap each other and the hashing. The few that their first
// match does not settle wait for the end of a block, while their next bucket is fetched.
size_t KeyIndex::find(std::span<const Key> keys, Slot* slots) const {
  static constexpr Bucket empty{};
  constexpr size_t gap = 16;
  struct Probe {
    const Bucket* home;
    uint8_t tag;
    bool more;  // whether the key may be elsewhere than at its first match
  };
  const RowHeader* headers = pool_.headers();
  // Narrow rows are gathered too fast to be fetched ahead then.
  const ConstMatrix rows = pool_.rows();
  const size_t row_stride = rows.stride < 16 ? rows.stride : 0;
  std::array<Probe, 4 * gap> ring{};
  std::array<uint32_t, 4 * gap> unsettled{};
  size_t waiting = 0;
  size_t missing = 0;
  const auto settle = [&] {
    for (const uint32_t i : std::span(unsettled).first(std::exchange(waiting, 0))) {
      slots[i] = find(keys[i]);
      missing += slots[i] == no_row ? 1U : 0U;
    }
  };
  for (size_t next = 0; next < keys.size() + 2 * gap; ++next) {
    if (next < keys.size()) {
      const uint64_t hash = mix64(keys[next]);
      const Shard& shard = shards_[shard_of(keys[next])];
      const Bucket* home = shard.buckets.empty() ? &empty : &shard.buckets[shard.home(hash)];
      prefetch_line(home);
      ring[next % ring.size()] = {home, tag_of(hash), false};
    }
    if (const size_t i = next - gap; i < keys.size()) {
      Probe& probe = ring[i % ring.size()];
      const unsigned hits = probe.home->matches(probe.tag);
      const auto first = static_cast<size_t>(std::countr_zero(hits | 1U << (bucket_slots - 1)));
      slots[i] = probe.home->slots[first] & mask_if(hits != 0);
      probe.more = ((hits & (hits - 1)) | probe.home->passed) != 0;
      prefetch_line(headers + slots[i]);
      prefetch_line(rows.data + slots[i] * row_stride);
      prefetch_line(probe.home + (probe.home->passed & mask_if(hits == 0) ? 1 : 0));
    }
    if (const size_t i = next - 2 * gap; i < keys.size()) {
      slots[i] &= mask_if(headers[slots[i]].key == keys[i]);
      const auto absent = static_cast<uint32_t>(slots[i] == no_row);
      const uint32_t open = absent & static_cast<uint32_t>(ring[i % ring.size()].more);
      unsettled[waiting] = static_cast<uint32_t>(i);
      waiting += open;
      missing += absent - open;
      if (waiting == unsettled.size()) settle();
    }
  }
  settle();
  return missing;
}

void KeyIndex::prefetch(Key key) const {
  const Shard& shard = shards_[shard_of(key)];
  if (shard.buckets.empty()) return;
  const size_t home = shard.home(mix64(key));
  prefetch_line(&shard.buckets[home]);
  prefetch_line(&shard.buckets[shard.after(home)]);
}

void KeyIndex::insert(Key key, Slot slot) {
  const uint64_t hash = mix64(key);
  Shard& shard = shards_[shard_of(key)];
  if (const size_t buckets = shard.buckets.size(); shard.size >= buckets * fullest_bucket) {
    // The shard's number staggers the sizes, so that shards are never all at their emptiest.
    const size_t stagger = buckets < 64 ? buckets * shard_of(key) / 96 : 0;
    rebuild(shard_of(key), buckets + buckets / 2 + 1 + stagger);
  }
  shard.place(hash, slot);
  ++shard.size;
}

void KeyIndex::rebuild(size_t shard, size_t buckets) {
  Shard fresh;
  fresh.size = shards_[shard].size;
  fresh.buckets.assign(buckets, Bucket{});

  // Counting is faster than reading back tags that were just written.
  Buffer<uint8_t> filled;
  filled.assign(fresh.buckets.size(), 0);

  // Headers are fetched a ring's length before their keys are read.
  const RowHeader* headers = pool_.headers();
  std::array<Slot, 32> ring{};
  size_t next = 0;
  const auto push = [&](Slot slot) {
    prefetch_line(headers + slot);
    const Slot oldest = std::exchange(ring[next++ % ring.size()], slot);
    if (oldest == no_row) return;
    const uint64_t hash = mix64(headers[oldest].key);
    size_t index = fresh.home(hash);
    for (; filled[index] == bucket_slots; index = fresh.after(index)) ++fresh.buckets[index].passed;
    fresh.buckets[index].tags[filled[index]] = tag_of(hash);
    fresh.buckets[index].slots[filled[index]++] = oldest;
  };
  for_each(shard, push);
  for (size_t i = 0; i < ring.size(); ++i) push(no_row);
  shards_[shard] = std::move(fresh);
}

void KeyIndex::erase(Key key, Slot slot) {
  const uint64_t hash = mix64(key);
  Shard& shard = shards_[shard_of(key)];
  for (size_t index = shard.home(hash);; index = shard.after(index)) {
    Bucket& bucket = shard.buckets[index];
    for (unsigned hits = bucket.matches(tag_of(hash)); hits != 0; hits &= hits - 1) {
      const auto at = static_cast<size_t>(std::countr_zero(hits));
      if (bucket.slots[at] != slot) continue;
      bucket.tags[at] = 0;
      --shard.size;
      if (shard.buckets.size() > shard.size * most_bytes_a_key / sizeof(Bucket) + 4) {
        rebuild(shard_of(key), shard.size / 8 + 1);
      }
      return;
    }
    --bucket.passed;
  }
}

void KeyIndex::for_each(size_t shard, FunctionRef<void(Slot)> visit) const {
  for (const Bucket& bucket : shards_[shard].buckets) {
    for (size_t at = 0; at < bucket_slots; ++at) {
      if (bucket.tags[at] != 0) visit(bucket.slots[at]);
    }
  }
}

}  // namespace embertide
