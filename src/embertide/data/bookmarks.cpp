#include "embertide/data/bookmarks.h"

namespace embertide {

void Bookmarks::add(Bookmark mark) {
  const std::scoped_lock lock(mutex_);
  std::deque<Bookmark>& marks = streams_[mark.stream];
  if (!marks.empty() && mark.point.rows < marks.back().point.rows) return;
  if (!marks.empty() && mark.batch == marks.back().batch) marks.pop_back();
  marks.push_back(std::move(mark));
}

std::optional<StreamPoint> Bookmarks::find(uint64_t stream, uint64_t batch) const {
  const std::scoped_lock lock(mutex_);
  const auto marks = streams_.find(stream);
  if (marks == streams_.end()) return std::nullopt;
  for (size_t i = marks->second.size(); i-- > 0;) {
    if (marks->second[i].batch <= batch) return marks->second[i].point;
  }
  return std::nullopt;
}

std::vector<Bookmark> Bookmarks::advance_to(uint64_t batch) {
  const std::scoped_lock lock(mutex_);
  std::vector<Bookmark> found;
  for (auto& [stream, marks] : streams_) {
    while (marks.size() > 1 && marks[1].batch <= batch) marks.pop_front();
    if (marks.front().batch <= batch) found.push_back(marks.front());
  }
  return found;
}

}  // namespace embertide
