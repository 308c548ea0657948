#pragma once

#include <mutex>
#include <vector>

#include "embertide/store/store.h"

namespace embertide {

// Notes which of a store's rows are made, trained, assigned or removed, and which expire, at a cost
// that follows their number. It does not see the decay of all rows. A store has at most one, and
// gains no table meanwhile. Its lock guards all calls, and the log's making and destruction.
class ChangeLog {
 public:
  explicit ChangeLog(Store& store);
  ChangeLog(const ChangeLog&) = delete;
  ChangeLog& operator=(const ChangeLog&) = delete;
  ~ChangeLog() { store_.set_change_log(nullptr); }

  // Each key whose row may differ from what it was at the last clear(), once, in order of mix64.
  std::span<const Key> keys(const Table& table);
  void clear();

  // The rest is for the store. Several threads may call the first at once, before the update.
  void note_update(const KeyPart& part);
  void note(const Table& table, Key key) {
    if (table.number() % 2 == 0) keys_[table.number()].push_back(key);
  }
  // Notes the rows that the coming step ends, unless it trains them.
  void before_step();

 private:
  struct Due {
    Key key;
    uint64_t step : 48;  // the first in which the row has expired
    uint64_t table : 16;
  };

  void look_ahead();

  Store& store_;
  uint64_t cleared_at_;
  std::vector<Buffer<Key>> keys_;  // by the table's number, with few repeats
  std::mutex noting_;
  // No step visits the rows that it ends. So all headers are read now and then, for those that
  // expire next: up to the step `horizon_`, and the soonest last.
  std::vector<Due> due_;
  uint64_t horizon_ = 0;
};

}  // namespace embertide
