#include "embertide/serve/row_cursor.h"

#include <queue>

namespace embertide {
namespace {

class Merged final : public RowCursor {
 public:
  explicit Merged(RowCursors cursors) : cursors_(std::move(cursors)) {
    for (size_t i = 0; i < cursors_.size(); ++i) advance(i);
  }

  bool next() override {
    while (started_ && !heads_.empty() && heads_.top().hash == hash) {
      const size_t cursor = heads_.top().cursor;
      heads_.pop();
      advance(cursor);
    }
    started_ = true;
    if (heads_.empty()) return false;
    hash = heads_.top().hash;
    row = cursors_[heads_.top().cursor]->row;
    return true;
  }

 private:
  struct Head {
    uint64_t hash;
    size_t cursor;

    // Whether it comes later.
    bool operator<(const Head& other) const {
      return hash != other.hash ? hash > other.hash : cursor < other.cursor;
    }
  };

  void advance(size_t cursor) {
    if (cursors_[cursor]->next()) heads_.push({cursors_[cursor]->hash, cursor});
  }

  RowCursors cursors_;
  std::priority_queue<Head> heads_;
  bool started_ = false;
};

}  // namespace

std::unique_ptr<RowCursor> merged(RowCursors cursors) {
  if (cursors.size() == 1) return std::move(cursors[0]);
  return std::make_unique<Merged>(std::move(cursors));
}

}  // namespace embertide
