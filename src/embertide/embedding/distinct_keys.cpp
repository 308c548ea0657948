#include "embertide/embedding/distinct_keys.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <numeric>

#include "embertide/base/error.h"

namespace embertide {
namespace {

// Each part strides through all of its table's gradients, so fewer parts are faster, as long as
// the threads share them evenly and their scratch stays in the cache.
constexpr size_t least_part_ids = 1024;
constexpr size_t most_part_ids = 65536;
constexpr size_t most_table_parts = 256;
constexpr size_t most_chunk_ids = 8192;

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
  const auto compare = [&](size_t begin, size_t end) {
    Key difference = 0;
    for (size_t field = 0; field < fields.size(); ++field) {
      const std::span<const Key> given = fields[field].keys;
      const size_t first = first_place_[field];
      for (size_t i = std::max(begin, first); i < std::min(end, first + given.size()); ++i) {
        difference |= keys_[place_keys_[i]] ^ given[i - first];
      }
    }
    if (difference != 0) same = false;
  };
  compare(0, std::min<size_t>(ids(), 64));
  if (same) threads.for_items(ids() / 8).run_ranges(ids(), chunk_ids(), compare);
  return same;
}

size_t DistinctKeys::chunk_ids() const { return std::min(part_ids_, most_chunk_ids); }

void DistinctKeys::build(std::span<const FieldIds> fields, ThreadPool& all_threads) {
  if (complete_ && holds(fields, all_threads)) return;
  complete_ = false;
  plan(fields, all_threads.threads());
  tally(Tally::deduplicated_ids, ids());
  ThreadPool& threads = all_threads.for_items(ids() / 8);
  threads.run(chunks_.size(), [&](size_t index) { count_by_part(chunks_[index]); });
  assign_entries();
  threads.run(chunks_.size(), [&](size_t index) { distribute(chunks_[index]); });
  threads.run(parts_.size(), [&](size_t turn) { deduplicate(schedule_[turn], fields); });
  threads.run(chunks_.size(), [&](size_t index) { number_places(chunks_[index]); });
  complete_ = true;
}

void DistinctKeys::plan(std::span<const FieldIds> fields, size_t threads) {
  const size_t total = id_count(fields);
  if (total > max_ids) invalid("a batch holds at most ", max_ids, " ids, not ", total);
  const auto of_first = [&](const FieldIds& field) { return field.table == fields[0].table; };
  const bool halves = threads == 2 && std::ranges::all_of(fields, of_first);
  part_ids_ = std::clamp(ceil_div(total, halves ? 2 : 2 * threads), least_part_ids, most_part_ids);

  fields_by_table_.resize(fields.size());
  std::iota(fields_by_table_.begin(), fields_by_table_.end(), 0U);
  const auto table_of = [&](uint32_t field) { return fields[field].table->number(); };
  std::ranges::stable_sort(fields_by_table_, {}, table_of);

  first_place_.resize(fields.size());
  chunks_.clear();
  cursors_.clear();
  parts_.clear();
  extents_.clear();
  size_t place = 0;
  for (uint32_t first = 0, last = 0; first < fields.size(); first = last) {
    const uint16_t table = table_of(fields_by_table_[first]);
    while (last < fields.size() && table_of(fields_by_table_[last]) == table) ++last;
    plan_table(fields, first, last, place);
  }
  const auto fit = [total](auto&... buffers) { ((buffers.clear(), buffers.resize(total)), ...); };
  fit(keys_, slots_, kept_, place_keys_);
  if (!chunks_.empty()) fit(order_, entry_keys_);
}

void DistinctKeys::plan_table(std::span<const FieldIds> fields, uint32_t first, uint32_t last,
                              size_t& place) {
  const std::span<const uint32_t> members =
      std::span(fields_by_table_).subspan(first, last - first);
  size_t count = 0;
  for (const uint32_t field : members) count += fields[field].keys.size();
  const size_t parts = std::min(std::bit_ceil(ceil_div(count, part_ids_)), most_table_parts);

  for (const uint32_t field : members) {
    const std::span<const Key> keys = fields[field].keys;
    first_place_[field] = static_cast<uint32_t>(place);
    for (size_t done = 0; parts > 1 && done < keys.size(); done += chunk_ids()) {
      chunks_.push_back({.keys = keys.subspan(done, std::min(chunk_ids(), keys.size() - done)),
                         .first_place = static_cast<uint32_t>(place + done),
                         .first_part = static_cast<uint32_t>(parts_.size()),
                         .part_bits = static_cast<unsigned>(std::countr_zero(parts)),
                         .first_cursor = cursors_.size()});
      cursors_.extend(parts);
    }
    place += keys.size();
  }
  for (size_t part = 0; part < parts; ++part) {
    parts_.push_back({.table = fields[members[0]].table,
                      .shares_shard = part % ceil_div(parts, shard_count) != 0});
  }
  const bool whole = parts == 1;
  extents_.insert(extents_.end(), parts,
                  {0, whole ? static_cast<uint32_t>(count) : 0, first, last, whole});
}

std::span<uint32_t> DistinctKeys::cursors_of(const Chunk& chunk) {
  return {cursors_.data() + chunk.first_cursor, size_t{1} << chunk.part_bits};
}

void DistinctKeys::count_by_part(const Chunk& chunk) {
  const unsigned part_bits = chunk.part_bits;
  std::array<uint32_t, most_table_parts> counts{};
  for (const Key key : chunk.keys) ++counts[share_of(key, part_bits)];
  std::copy_n(counts.begin(), cursors_of(chunk).size(), cursors_of(chunk).begin());
}

// Turns each chunk's counts into the entries at which it starts to write, within their parts.
void DistinctKeys::assign_entries() {
  for (const Chunk& chunk : chunks_) {
    Extent* extent = &extents_[chunk.first_part];
    for (uint32_t& cursor : cursors_of(chunk)) {
      const uint32_t count = std::exchange(cursor, extent->end);
      extent++->end += count;
    }
  }
  uint32_t total = 0;
  for (Extent& extent : extents_) {
    extent.begin = total;
    total = extent.end += total;
  }
  schedule_.resize(parts_.size());
  std::iota(schedule_.begin(), schedule_.end(), 0U);
  const auto is_long = [this](uint32_t part) {
    return extents_[part].end - extents_[part].begin > part_ids_ * 3 / 2;
  };
  std::ranges::partition(schedule_, is_long);
}

// Leaves each id's entry in place_keys_ until its key has a number.
void DistinctKeys::distribute(const Chunk& chunk) {
  std::array<uint32_t, most_table_parts> cursors{};
  for (size_t part = 0; const uint32_t cursor : cursors_of(chunk)) {
    cursors[part] = extents_[chunk.first_part + part].begin + cursor;
    ++part;
  }
  Key* keys = keys_.data();
  uint32_t* order = order_.data();
  uint32_t* entries = place_keys_.data();
  uint32_t place = chunk.first_place;
  const unsigned part_bits = chunk.part_bits;
  for (const Key key : chunk.keys) {
    const uint32_t entry = cursors[share_of(key, part_bits)]++;
    keys[entry] = key;
    order[entry] = place;
    entries[place++] = entry;
  }
}

// Moves the part's distinct keys to its front, in order of first appearance.
void DistinctKeys::deduplicate(size_t part, std::span<const FieldIds> fields) {
  constexpr uint32_t vacant = UINT32_MAX;
  const auto [begin, end, first_field, last_field, whole] = extents_[part];
  Key* keys = keys_.data();
  for (size_t member = first_field; whole && member < last_field; ++member) {
    const uint32_t field = fields_by_table_[member];
    std::ranges::copy(fields[field].keys, keys + first_place_[field]);
  }
  thread_local Buffer<uint32_t> scratch;
  scratch.assign(std::bit_ceil(size_t{end - begin} * (end - begin > 16384 ? 2 : 4)), vacant);
  uint32_t* seen = scratch.data();
  const size_t mask = scratch.size() - 1;
  const auto home = [shift = std::countl_zero(mask)](Key key) {
    return (key ^ key >> 32) * 0xd6e8feb86659fd93ULL >> shift;
  };
  uint32_t* numbers = whole ? place_keys_.data() : entry_keys_.data();

  // Whether a key is new cannot be predicted, so nothing branches on it: each key is written where
  // a new one would go, and a vacant place points there.
  uint32_t next = begin;
  for (uint32_t entry = begin; entry < end; ++entry) {
    const Key key = keys[entry];
    keys[next] = key;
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
  parts_[part].kept = kept_.data() + begin;
  if (scratch.size() > most_part_ids * 16) scratch = {};
}

void DistinctKeys::number_places(const Chunk& chunk) {
  const uint32_t* numbers = entry_keys_.data();
  for (uint32_t& place : std::span(place_keys_.data() + chunk.first_place, chunk.keys.size())) {
    place = numbers[place];
  }
}

}  // namespace embertide
