#include "embertide/embedding/distinct_keys.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <numeric>

#include "embertide/base/error.h"

namespace embertide {
namespace {

// Each part strides through all of its table's gradients, so fewer parts are faster, as long as
// every thread has two and their scratch stays in the cache.
constexpr size_t least_part_ids = 4096;
constexpr size_t most_part_ids = 65536;
constexpr size_t chunk_ids = 8192;

size_t part_of(Key key, unsigned part_bits) { return shard_of(key) >> (shard_bits - part_bits); }

std::array<uint32_t, shard_count> count_by_part(std::span<const Key> keys, unsigned part_bits) {
  std::array<uint32_t, shard_count> counts{};
  for (const Key key : keys) ++counts[part_of(key, part_bits)];
  return counts;
}

// Hides how a value was computed, so that the compiler cannot turn its uses back into branches.
uint32_t opaque(uint32_t value) {
  asm("" : "+r"(value));
  return value;
}

}  // namespace

bool DistinctKeys::holds(std::span<const FieldIds> fields, ThreadPool& threads) const {
  if (fields.empty() || fields.size() != first_place_.size()) return false;
  size_t place = 0;
  for (size_t i = 0; i < fields.size(); place += fields[i++].keys.size()) {
    if (fields[i].table != parts_[0].table || first_place_[i] != place) return false;
  }
  if (place != ids() || parts_[0].table != parts_.back().table) return false;
  std::atomic<bool> same{true};
  const auto compare = [&](size_t field, size_t begin, size_t end) {
    const uint32_t* numbers = place_keys_.data() + first_place_[field];
    Key difference = 0;
    for (size_t i = begin; i < end; ++i) difference |= keys_[numbers[i]] ^ fields[field].keys[i];
    if (difference != 0) same = false;
  };
  compare(0, 0, std::min<size_t>(fields[0].keys.size(), 64));
  for (size_t field = 0; same && field < fields.size(); ++field) {
    const size_t count = fields[field].keys.size();
    threads.for_items(count / 8).run_ranges(
        count, chunk_ids, [&](size_t begin, size_t end) { compare(field, begin, end); });
  }
  return same;
}

void DistinctKeys::build(std::span<const FieldIds> fields, ThreadPool& threads) {
  if (complete_ && holds(fields, threads)) return;
  complete_ = false;
  plan(fields, threads.threads());
  group_and_number(threads.for_items(ids() / 8));
  complete_ = true;
}

void DistinctKeys::group_and_number(ThreadPool& threads) {
  threads.run(chunks_.size(), [&](size_t index) {
    Chunk& chunk = chunks_[index];
    if (chunk.part_bits == 0) {
      chunk.cursor[0] = static_cast<uint32_t>(chunk.keys.size());
    } else {
      chunk.cursor = count_by_part(chunk.keys, chunk.part_bits);
    }
  });
  assign_entries();
  threads.run(chunks_.size(), [&](size_t index) { distribute(chunks_[index]); });
  threads.run(parts_.size(), [&](size_t index) { deduplicate(index); });
  threads.run(chunks_.size(), [&](size_t index) { number_places(chunks_[index]); });
}

void DistinctKeys::number_places(const Chunk& chunk) {
  const std::span<uint32_t> places(place_keys_.data() + chunk.first_place, chunk.keys.size());
  const uint32_t* numbers = entry_keys_.data();
  if (chunk.part_bits == 0) {
    std::copy_n(numbers + chunk.first_place, places.size(), places.begin());
  } else {
    for (uint32_t& place : places) place = numbers[place];
  }
}

void DistinctKeys::plan(std::span<const FieldIds> fields, size_t threads) {
  const size_t total = id_count(fields);
  if (total > max_ids) invalid("a batch holds at most ", max_ids, " ids, not ", total);
  part_ids_ = std::clamp(ceil_div(total, 2 * threads), least_part_ids, most_part_ids);

  fields_by_table_.resize(fields.size());
  std::iota(fields_by_table_.begin(), fields_by_table_.end(), 0U);
  const auto table_of = [&](uint32_t field) { return fields[field].table->number(); };
  std::ranges::stable_sort(fields_by_table_, {}, table_of);

  first_place_.resize(fields.size());
  chunks_.clear();
  parts_.clear();
  extents_.clear();
  size_t place = 0;
  for (uint32_t first = 0, last = 0; first < fields.size(); first = last) {
    const uint16_t table = table_of(fields_by_table_[first]);
    while (last < fields.size() && table_of(fields_by_table_[last]) == table) ++last;
    plan_table(fields, first, last, place);
  }
  const auto fit = [total](auto&... buffers) { ((buffers.clear(), buffers.resize(total)), ...); };
  fit(keys_, slots_, order_, entry_keys_, place_keys_);
}

void DistinctKeys::plan_table(std::span<const FieldIds> fields, uint32_t first, uint32_t last,
                              size_t& place) {
  const std::span<const uint32_t> members =
      std::span(fields_by_table_).subspan(first, last - first);
  size_t count = 0;
  for (const uint32_t field : members) count += fields[field].keys.size();
  const size_t parts = std::min(std::bit_ceil(ceil_div(count, part_ids_)), shard_count);

  for (const uint32_t field : members) {
    const std::span<const Key> keys = fields[field].keys;
    first_place_[field] = static_cast<uint32_t>(place);
    for (size_t done = 0; done < keys.size(); done += chunk_ids) {
      chunks_.push_back({.keys = keys.subspan(done, std::min(chunk_ids, keys.size() - done)),
                         .first_place = static_cast<uint32_t>(place + done),
                         .first_part = static_cast<uint32_t>(parts_.size()),
                         .part_bits = static_cast<unsigned>(std::countr_zero(parts)),
                         .cursor = {}});
    }
    place += keys.size();
  }
  parts_.insert(parts_.end(), parts, {.table = fields[members[0]].table});
  extents_.insert(extents_.end(), parts, {0, 0, first, last});
}

// Turns each chunk's counts into the entries at which it starts to write.
void DistinctKeys::assign_entries() {
  const auto each_cursor = [this](const auto& visit) {
    for (Chunk& chunk : chunks_) {
      for (size_t part = 0; part < size_t{1} << chunk.part_bits; ++part) {
        visit(chunk.cursor[part], extents_[chunk.first_part + part]);
      }
    }
  };
  each_cursor(
      [](uint32_t& cursor, Extent& extent) { extent.end += std::exchange(cursor, extent.end); });
  uint32_t total = 0;
  for (Extent& extent : extents_) {
    extent.begin = total;
    total = extent.end += total;
  }
  each_cursor([](uint32_t& cursor, const Extent& extent) { cursor += extent.begin; });
}

// In a table of several parts, leaves each id's entry in place_keys_ until its key has a number.
void DistinctKeys::distribute(Chunk& chunk) {
  Key* keys = keys_.data();
  uint32_t* order = order_.data();
  uint32_t* entries = place_keys_.data();
  uint32_t place = chunk.first_place;
  if (chunk.part_bits == 0) {
    std::ranges::copy(chunk.keys, keys + place);
    std::iota(order + place, order + place + chunk.keys.size(), place);
    return;
  }
  const unsigned part_bits = chunk.part_bits;
  auto cursor = chunk.cursor;
  for (const Key key : chunk.keys) {
    const uint32_t entry = cursor[part_of(key, part_bits)]++;
    keys[entry] = key;
    order[entry] = place;
    entries[place++] = entry;
  }
}

// Moves the part's distinct keys to its front, in order of first appearance.
void DistinctKeys::deduplicate(size_t part) {
  constexpr uint32_t vacant = UINT32_MAX;
  const auto [begin, end, first_field, last_field] = extents_[part];
  thread_local Buffer<uint32_t> scratch;
  scratch.assign(std::bit_ceil(size_t{end - begin} * (end - begin > 16384 ? 2 : 4)), vacant);
  uint32_t* seen = scratch.data();
  const size_t mask = scratch.size() - 1;
  const auto home = [shift = std::countl_zero(mask)](Key key) {
    return (key ^ key >> 32) * 0xd6e8feb86659fd93ULL >> shift;
  };
  Key* keys = keys_.data();
  uint32_t* numbers = entry_keys_.data();

  // Whether a key is new cannot be predicted, so nothing branches on it: each key is written where
  // a new one would go, and a vacant place points there.
  uint32_t next = begin;
  for (uint32_t entry = begin; entry < end; ++entry) {
    const Key key = keys[entry];
    keys[next] = key;
    if (entry + 16 < end) __builtin_prefetch(seen + home(keys[entry + 16]));
    size_t at = home(key);
    uint32_t number = opaque(std::min(seen[at], next));
    while (keys[number] != key) {
      at = (at + 1) & mask;
      number = opaque(std::min(seen[at], next));
    }
    seen[at] = number;
    numbers[entry] = number;
    next += number == next ? 1 : 0;
  }
  parts_[part].keys = {keys + begin, next - begin};
  parts_[part].ids = {numbers + begin, end - begin};
  parts_[part].first_key = begin;
  parts_[part].slots = slots_.data() + begin;
  if (scratch.size() > most_part_ids * 16) scratch = {};
}

}  // namespace embertide
