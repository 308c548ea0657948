#include "embertide/serve/nearest.h"

#include <cmath>
#include <vector>

#include "embertide/compute/kernels.h"
#include "embertide/compute/product.h"
#include "embertide/compute/vector_loops.h"

namespace embertide {
namespace {

constexpr size_t group_queries = 128;
constexpr size_t tile_items = 48;
constexpr size_t least_part_items = 16384;

struct Hit {
  float score;
  int64_t place;
};

bool is_better(const Hit& a, const Hit& b) {
  return a.score > b.score || (a.score == b.score && a.place < b.place);
}

// The best of some items for some queries. The queries are the panels of the product, so a row of
// its tile has one item's scores, and is compared with all their bars at once.
class GroupSearch {
 public:
  GroupSearch(const NearestJob& job, size_t first, size_t end)
      : job_(job),
        first_(first),
        best_(end - first),
        excluded_(end - first),
        bars_(round_up(end - first, panel_width), INFINITY) {
    for (size_t i = 0; i < best_.size(); ++i) {
      excluded_[i].assign(job.excluded.begin() + job.offsets[first + i],
                          job.excluded.begin() + job.offsets[first + i + 1]);
      std::ranges::sort(excluded_[i]);
      bars_[i] = -INFINITY;
    }
  }

  void scan(size_t begin, size_t end) {
    PackedPanels queries;
    queries.assign(kernels().products,
                   {job_.queries.row_range(first_, first_ + best_.size()), true});
    Buffer<float> room(tile_items * bars_.size());
    for (; begin < end; begin += tile_items) {
      const ConstMatrix items = job_.items.row_range(begin, std::min(begin + tile_items, end));
      const Matrix tile = packed_matrix(room.data(), items.rows, bars_.size());
      queries.multiply(items, tile, false);
      at_level(kernels().vector_bits, [&] { sift(tile, begin); });
    }
  }

  void take(const GroupSearch& other) {
    for (size_t i = 0; i < best_.size(); ++i) {
      for (const Hit& hit : other.best_[i]) offer(i, hit);
    }
  }

  void write() {
    for (size_t i = 0; i < best_.size(); ++i) {
      std::ranges::sort(best_[i], is_better);
      best_[i].resize(job_.places.cols, {-INFINITY, -1});
      std::ranges::transform(best_[i], job_.places.row(first_ + i), &Hit::place);
      std::ranges::transform(best_[i], job_.scores.row(first_ + i), &Hit::score);
    }
  }

 private:
  void sift(ConstMatrix tile, size_t first_item) {
    const float* bars = bars_.data();
    for (size_t r = 0; r < tile.rows; ++r) {
      for (size_t first = 0; first < tile.cols; first += 2 * panel_width) {
        const size_t end = std::min(first + 2 * panel_width, tile.cols);
        const float* scores = tile.row(r);
        int any = 0;
#pragma omp simd reduction(| : any)
        for (size_t c = first; c < end; ++c) any |= scores[c] > bars[c] ? 1 : 0;
        for (size_t c = first; any != 0 && c < end; ++c) {
          if (scores[c] > bars[c]) offer(c, {scores[c], static_cast<int64_t>(first_item + r)});
        }
      }
    }
  }

  // The hits are a heap with the worst on top.
  [[gnu::noinline]] void offer(size_t query, Hit hit) {
    if (std::ranges::binary_search(excluded_[query], hit.place)) return;
    std::vector<Hit>& best = best_[query];
    best.push_back(hit);
    std::ranges::push_heap(best, is_better);
    if (best.size() > job_.places.cols) {
      std::ranges::pop_heap(best, is_better);
      best.pop_back();
    }
    if (best.size() == job_.places.cols) bars_[query] = best.front().score;
  }

  const NearestJob& job_;
  size_t first_;
  std::vector<std::vector<Hit>> best_;
  std::vector<std::vector<int64_t>> excluded_;
  std::vector<float> bars_;  // what a score must pass
};

}  // namespace

void find_nearest(const NearestJob& job, ThreadPool& threads) {
  const size_t groups = ceil_div(job.queries.rows, group_queries);
  if (groups == 0) return;
  // With too few groups for the threads, they share the items too.
  const size_t parts =
      std::min(ceil_div(threads.threads(), groups), job.items.rows / least_part_items + 1);
  threads.run(groups, [&](size_t group) {
    const size_t first = group * group_queries;
    std::vector<GroupSearch> searches(
        parts, {job, first, std::min(first + group_queries, job.queries.rows)});
    threads.run(parts, [&](size_t part) {
      searches[part].scan(job.items.rows * part / parts, job.items.rows * (part + 1) / parts);
    });
    for (size_t part = 1; part < parts; ++part) searches[0].take(searches[part]);
    searches[0].write();
  });
}

}  // namespace embertide
