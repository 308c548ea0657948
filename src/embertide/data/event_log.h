#pragma once

#include <span>

#include "embertide/base/buffer.h"
#include "embertide/base/hash.h"

namespace embertide {

// A record of a stored log, which is in order of user and then of time.
struct LoggedEvent {
  Key user;
  double time;
  Key item;
};

// Lists of items: list i is from `offsets[i]` to `offsets[i + 1]`.
struct ItemLists {
  Buffer<Key> items;
  Buffer<int64_t> offsets;
};

// For each of `users`, the items of its last `length` events before its time, oldest first. A time
// of NaN has none. With `unmap`, the log is a mapped file, of which little stays resident.
ItemLists items_before(std::span<const LoggedEvent> log, std::span<const Key> users,
                       std::span<const double> times, size_t length, bool unmap);

}  // namespace embertide
