#pragma once

// An export knows a key by its hash, mix64(key), and keeps each table's rows in order of that.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace embertide {

// A pass over one table's coded rows, by rising hash.
class RowCursor {
 public:
  virtual ~RowCursor() = default;
  // Moves to the first row, or the next. Returns false at the end.
  virtual bool next() = 0;

  uint64_t hash = 0;
  const std::byte* row = nullptr;  // until the next move
};

using RowCursors = std::vector<std::unique_ptr<RowCursor>>;

// Of those that have one hash, the last cursor's row counts.
std::unique_ptr<RowCursor> merged(RowCursors cursors);

}  // namespace embertide
