#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "embertide/base/hash.h"
#include "embertide/serve/row_cursor.h"

namespace embertide {

// What deltas have done to one table, as of one of them. Any number of threads may use it.
//
// The states of a line of deltas share one hash table, in which a key has a list of versions, the
// newest first. A state reads the first that is not newer than itself. So a delta only adds its own
// rows, and takes no lock. A version's memory is used again once no state can read it.
class ChangedRows {
 public:
  explicit ChangedRows(size_t row_bytes);
  ChangedRows(const ChangedRows&) = delete;
  ChangedRows& operator=(const ChangedRows&) = delete;
  ~ChangedRows();

  // The state after `count` more rows, of which those at SlotTable::zeros() are removed. If this
  // one has been followed before, its own rows are copied too.
  std::shared_ptr<const ChangedRows> after(RowCursor& rows, uint64_t count) const;

  // Points rows[i] at the row of keys[i] if that has changed, or at SlotTable::zeros() if it has
  // gone.
  void overlay(std::span<const Key> keys, const std::byte** rows) const;
  // The state must outlive it.
  std::unique_ptr<RowCursor> cursor() const;
  // The rows that the line has memory for. It must not be followed meanwhile.
  size_t capacity() const;

 private:
  struct Version;
  struct Entry;
  struct Shard;
  struct Line;
  class Cursor;

  ChangedRows(std::shared_ptr<Line> line, uint64_t number,
              std::vector<std::shared_ptr<Shard>> shards);
  const std::byte* row_in(const Entry& entry) const;
  void add(RowCursor& rows, uint64_t count, std::vector<Version*>& replaced);
  void link(Key key, Version* version, std::vector<Version*>& replaced);

  std::shared_ptr<Line> line_;
  uint64_t number_;
  uint64_t salt_;
  // A shard that grows is a new one, and earlier states keep the old.
  std::vector<std::shared_ptr<Shard>> shards_;
  std::shared_ptr<std::atomic<bool>> gone_ = std::make_shared<std::atomic<bool>>(false);
};

}  // namespace embertide
