#pragma once

#include <span>

#include "embertide/base/function_ref.h"
#include "embertide/store/memory/row_pool.h"

namespace embertide {

// The records of a log that foreseen batches need, as a bit for each location, and so in the order
// of their places. It is only advice: a bit may outlast its record.
class WantedRecords {
 public:
  bool empty() const { return words_.empty(); }
  size_t bytes() const { return bytes_for(words_.size() * 64); }
  static size_t bytes_for(size_t locations) { return locations / 8; }

  // Makes room for the locations below this.
  void cover(size_t locations);
  // Threads may call this at once.
  void add(std::span<const Location> locations);
  void prefetch(Location location) const {
    if (location / 64 < words_.size()) prefetch_line(&words_[location / 64]);
  }
  // For a record that is being read. Returns whether it was wanted. Threads may call this at once.
  bool take(Location location);
  // Takes the chain of wanted records in its page that are at most `gap` apart, and calls `visit`
  // with each.
  void take_around(Location location, size_t gap, FunctionRef<void(Location)> visit);
  void clear_page(size_t page);
  void clear() { *this = {}; }

 private:
  Buffer<uint64_t> words_;
};

}  // namespace embertide
