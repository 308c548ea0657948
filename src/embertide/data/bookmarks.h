#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "embertide/data/source.h"

namespace embertide {

// A point between two rows of a stream, with all that is needed to go on from there.
struct StreamPoint {
  uint64_t rows = 0;  // that the stream has given before it
  uint64_t turn = 0;  // the splits that it has finished
  // Of the next split's rows before `place`: all, and those that are not bad.
  uint64_t rows_seen = 0;
  uint64_t good_rows_seen = 0;
  Place place;
};

struct Bookmark {
  uint64_t stream = 0;
  uint64_t batch = 0;  // this one and later ones have no row from before the point
  StreamPoint point;
};

// The points that the readers of one epoch have passed, from which another can start at a later
// batch. Readers run ahead of training, so it keeps all that a checkpoint may still need. Any
// thread may use it.
class Bookmarks {
 public:
  // Of each stream's, it keeps only those that go further than all before.
  void add(Bookmark mark);
  // The stream's furthest point from which this batch can be read.
  std::optional<StreamPoint> find(uint64_t stream, uint64_t batch) const;
  // Such a mark for each stream that has one. It forgets those before them.
  std::vector<Bookmark> advance_to(uint64_t batch);

 private:
  mutable std::mutex mutex_;
  std::map<uint64_t, std::deque<Bookmark>> streams_;
};

}  // namespace embertide
