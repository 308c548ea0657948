#include "embertide/data/event_log.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>
#include <vector>

#include "embertide/base/error.h"
#include "embertide/base/mapped_file.h"

namespace embertide {
namespace {

constexpr size_t resident_events = (size_t{4} << 20) / sizeof(LoggedEvent);

struct HistoryQuery {
  Key user;
  double time;
  size_t row;
};

template <typename First, typename Second>
bool comes_before(const First& a, const Second& b) {
  return std::tie(a.user, a.time) < std::tie(b.user, b.time);
}

// The first event from `start` on that is not before the query. Steps double, so that queries in
// order sweep the log once.
size_t first_not_before(std::span<const LoggedEvent> log, size_t start, const HistoryQuery& query) {
  const auto before = [&](const LoggedEvent& event) { return comes_before(event, query); };
  size_t step = 1;
  for (; start + step <= log.size() && before(log[start + step - 1]); step *= 2) start += step;
  const std::span rest = log.subspan(start, std::min(step, log.size() - start));
  return start + static_cast<size_t>(std::ranges::partition_point(rest, before) - rest.begin());
}

}  // namespace

ItemLists items_before(std::span<const LoggedEvent> log, std::span<const Key> users,
                       std::span<const double> times, size_t length, bool unmap) {
  if (users.size() != times.size()) invalid("each user needs a time");
  std::vector<HistoryQuery> queries;
  for (size_t row = 0; row < users.size(); ++row) {
    if (!std::isnan(times[row])) queries.push_back({users[row], times[row], row});
  }
  std::ranges::sort(queries, comes_before<HistoryQuery, HistoryQuery>);

  ItemLists lists;
  lists.offsets.assign(users.size() + 1, 0);
  Buffer<Key> found;  // in the order of the queries
  size_t end = 0;
  size_t unmapped_at = 0;
  for (const HistoryQuery& query : queries) {
    end = first_not_before(log, end, query);
    size_t start = end;
    while (start > 0 && end - start < length && log[start - 1].user == query.user) --start;
    std::ranges::transform(log.subspan(start, end - start), found.extend(end - start),
                           &LoggedEvent::item);
    lists.offsets[query.row + 1] = static_cast<int64_t>(end - start);
    if (unmap && (end - unmapped_at > resident_events || &query == &queries.back())) {
      unmap_pages(std::as_bytes(log));
      unmapped_at = end;
    }
  }

  std::partial_sum(lists.offsets.begin(), lists.offsets.end(), lists.offsets.begin());
  lists.items.resize(found.size());
  const Key* next = found.data();
  for (const HistoryQuery& query : queries) {
    const int64_t count = lists.offsets[query.row + 1] - lists.offsets[query.row];
    std::copy_n(next, count, lists.items.data() + lists.offsets[query.row]);
    next += count;
  }
  return lists;
}

}  // namespace embertide
