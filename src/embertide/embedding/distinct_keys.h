#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "embertide/embedding/field_ids.h"
#include "embertide/store/store.h"

namespace embertide {

// The distinct keys of a batch's fields, in parts that threads can work on independently.
//
// Every id has a *place*: the fields of a table lie one after another, in their given order. It
// also has an *entry*: its position once the ids are grouped by part. Entries of a part are in the
// order of their places, so sums by key have one order however a table is cut into parts.
//
// It reads only the tables' addresses, so it can run while the store trains on another batch.
class DistinctKeys {
 public:
  static constexpr size_t max_ids = INT32_MAX;

  // A part's entries, and the fields that they come from, as indices into fields_by_table().
  struct Extent {
    uint32_t begin, end, first_field, last_field;
    bool whole;  // whether it is its table's only part, whose entries are the places
  };

  // Keeps all that it has, resolved slots included, if given the same fields of one table again.
  void build(std::span<const FieldIds> fields, ThreadPool& threads);

  size_t ids() const { return place_keys_.size(); }
  std::span<KeyPart> parts() { return parts_; }
  std::span<const Extent> extents() const { return extents_; }
  // The parts, in the order in which to start work by id. A key's sum runs in order, so a hot key
  // makes its part a long one, which comes first.
  std::span<const uint32_t> schedule() const { return schedule_; }
  std::span<const uint32_t> fields_by_table() const { return fields_by_table_; }
  uint32_t first_place(size_t field) const { return first_place_[field]; }

  // By entry, in a part that is not whole: the id's place.
  const uint32_t* order() const { return order_.data(); }
  // By place: the key's number.
  const uint32_t* place_keys() const { return place_keys_.data(); }
  // By key number. A part's keys are numbered from its first entry.
  const Slot* slots() const { return slots_.data(); }
  const float* kept() const { return kept_.data(); }

 private:
  // A run of one field's ids, in a table of several parts.
  struct Chunk {
    std::span<const Key> keys;
    uint32_t first_place;
    uint32_t first_part;
    unsigned part_bits;  // its table has 2^part_bits parts
    size_t first_cursor;
  };

  bool holds(std::span<const FieldIds> fields, ThreadPool& threads) const;
  size_t chunk_ids() const;
  void plan(std::span<const FieldIds> fields, size_t threads);
  void plan_table(std::span<const FieldIds> fields, uint32_t first, uint32_t last, size_t& place);
  std::span<uint32_t> cursors_of(const Chunk& chunk);
  void count_by_part(const Chunk& chunk);
  void assign_entries();
  void distribute(const Chunk& chunk);
  void deduplicate(size_t part, std::span<const FieldIds> fields);
  void number_places(const Chunk& chunk);

  bool complete_ = false;
  size_t part_ids_ = 0;
  std::vector<uint32_t> fields_by_table_;
  std::vector<uint32_t> first_place_;
  std::vector<Chunk> chunks_;
  std::vector<KeyPart> parts_;
  std::vector<Extent> extents_;
  std::vector<uint32_t> schedule_;
  Buffer<uint32_t> cursors_;  // by chunk and part: a count, then the first entry
  Buffer<Key> keys_;
  Buffer<Slot> slots_;
  Buffer<float> kept_;  // touched only for tables that decay
  Buffer<uint32_t> order_;
  Buffer<uint32_t> entry_keys_;
  Buffer<uint32_t> place_keys_;
};

}  // namespace embertide
