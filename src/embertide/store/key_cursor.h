#pragma once

#include <deque>
#include <memory>

#include "embertide/store/memory/tiers.h"

namespace embertide {

// Lists the keys that a table had when the cursor was made, each once, whatever has moved since.
// Some may have expired. It holds the keys that were in memory, and reads the others in file order.
class KeyCursor {
 public:
  // Needs the store's lock, which next() does not.
  explicit KeyCursor(Table& table);
  KeyCursor(const KeyCursor&) = delete;
  KeyCursor& operator=(const KeyCursor&) = delete;

  // Up to `count` keys, or none at the end.
  Buffer<Key> next(size_t count);

 private:
  struct Source {
    std::shared_ptr<Segment> segment;
    RecordBits wanted;
  };

  void read_block();

  uint16_t table_;
  Buffer<Key> keys_;
  size_t taken_ = 0;
  std::deque<Source> sources_;
  size_t block_ = 0;
};

}  // namespace embertide
