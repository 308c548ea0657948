#include "embertide/serve/nearest.h"

#include <cmath>
#include <numeric>

#include "support/helpers.h"

namespace embertide {
namespace {

class NearestItems : public AtEachLevel {
 protected:
  static constexpr size_t dim = 5;

  // Small whole numbers, so that the products are exact and many are equal.
  static std::vector<float> vectors(size_t count, uint64_t seed) {
    std::vector<float> values = Random(seed).floats(count * dim);
    for (float& value : values) value = std::round(4 * value);
    return values;
  }

  static void check(size_t item_count, size_t query_count, size_t k) {
    const std::vector<float> items = vectors(item_count, 1);
    const std::vector<float> queries = vectors(query_count, 2);
    std::vector<int64_t> excluded;
    std::vector<int64_t> offsets = {0};
    std::vector<int64_t> wanted;
    for (size_t query = 0; query < query_count; ++query) {
      std::vector<std::pair<float, int64_t>> all;
      for (size_t item = 0; item < item_count; ++item) {
        const float* first = &items[item * dim];
        all.emplace_back(-std::inner_product(first, first + dim, &queries[query * dim], 0.0F),
                         item);
      }
      std::ranges::sort(all);
      excluded.push_back(-1);
      for (size_t i = 0; i < query % 3; ++i) excluded.push_back(all[i].second);
      offsets.push_back(std::ssize(excluded));
      for (size_t i = query % 3; i < query % 3 + k; ++i)
        wanted.push_back(i < all.size() ? all[i].second : -1);
    }
    std::vector<int64_t> places(query_count * k);
    std::vector<float> scores(places.size());
    ThreadPool threads(2);
    find_nearest({packed_matrix(items.data(), item_count, dim),
                  packed_matrix(queries.data(), query_count, dim), excluded, offsets,
                  packed_matrix(places.data(), query_count, k),
                  packed_matrix(scores.data(), query_count, k)},
                 threads);
    EXPECT_EQ(places, wanted);
    const float* best = &items[static_cast<size_t>(places[0]) * dim];
    EXPECT_EQ(scores[0], std::inner_product(best, best + dim, queries.data(), 0.0F));
  }
};
RUN_AT_EACH_LEVEL(NearestItems);

TEST_P(NearestItems, AreThoseOfASortWithoutTheExcluded) { check(211, 150, 7); }
TEST_P(NearestItems, AreTheSameWhenThreadsShareTheItems) { check(20000, 3, 10); }
TEST_P(NearestItems, RunOut) { check(4, 17, 6); }

}  // namespace
}  // namespace embertide
