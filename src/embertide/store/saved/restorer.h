#pragma once

#include <vector>

#include "embertide/store/store.h"

namespace embertide {

// Gives a store that is being loaded the live rows of saved segments, but for those that have
// expired or are another process's.
class Restorer {
 public:
  explicit Restorer(Store& store);

  // Both take a segment that its log has adopted. This one reads and checks every record.
  void into_memory(const Segment& segment);
  // This one only indexes the rows, and reads none if the segment has a key list.
  void on_disk(const Segment& segment);

 private:
  struct Entry {
    Key key;
    uint64_t place : 48;  // a slot, or a location on disk
    uint64_t table : 16;
  };

  // The row's table, or null if the store does not take it.
  Table* take(const Segment& segment, const RowHeader& header, size_t number);
  // Returns whether enough are waiting to be indexed.
  bool queue(const RowHeader& header, uint64_t place);
  template <bool in_memory>
  void index_waiting();

  Store& store_;
  std::vector<std::vector<Entry>> waiting_;  // each for its own shards
  size_t waiting_count_ = 0;
};

}  // namespace embertide
