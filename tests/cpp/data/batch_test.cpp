#include "embertide/data/batch.h"

#include <array>
#include <numeric>

#include "embertide/base/thread_pool.h"
#include "support/helpers.h"

namespace embertide {
namespace {

constexpr BatchLayout three_bags = {.labels = 2, .weights = 1, .dense = 3, .sparse = 3};

// Column 0 has one key in each row, 1 has one or none if it has gaps, and 2 has weighted bags.
Batch random_batch(Random& random, size_t rows, bool gaps) {
  Batch batch;
  batch.reset(three_bags);
  batch.rows = rows;
  batch.labels.append(random.floats(2 * rows));
  batch.weights.append(random.floats(rows));
  batch.dense.append(random.floats(3 * rows));
  if (gaps) batch.ids[1].ensure_offsets();
  batch.ids[2].ensure_offsets();
  for (size_t row = 0; row < rows; ++row) {
    const std::array<size_t, 3> lengths = {1, gaps ? random.below(2) : 1, random.below(5)};
    for (size_t i = 0; i < lengths.size(); ++i) {
      IdColumn& column = batch.ids[i];
      for (size_t k = 0; k < lengths[i]; ++k) column.keys.push_back(random.below(1'000'000));
      if (!column.offsets.empty()) column.offsets.push_back(column.key_count());
    }
  }
  batch.ids[2].weights.append(random.floats(batch.ids[2].keys.size()));
  return batch;
}

std::vector<double> cells_of(const Batch& batch, size_t row) {
  std::vector<double> cells(batch.dense_matrix().row(row), batch.dense_matrix().row(row) + 3);
  cells.insert(cells.end(), {batch.labels[2 * row], batch.labels[2 * row + 1], batch.weights[row]});
  for (const IdColumn& column : batch.ids) {
    cells.push_back(static_cast<double>(column.bag(row).size()));
    for (const Key& key : column.bag(row)) {
      cells.push_back(static_cast<double>(key));
      const auto place = static_cast<size_t>(&key - column.keys.data());
      if (!column.weights.empty()) cells.push_back(column.weights[place]);
    }
  }
  return cells;
}

TEST(Batch, AppendsRangesAndChosenRowsOnAnyThreads) {
  Random random(1);
  const std::array sources = {random_batch(random, 12'000, false),
                              random_batch(random, 12'000, true)};
  for (const size_t count : {1U, 3U, 64U}) {
    ThreadPool threads(count, 4);
    Batch batch;
    batch.reset_for(sources[1], 20'000);
    std::vector<std::vector<double>> wanted;
    for (size_t turn = 0; turn < 8; ++turn) {
      const Batch& source = sources[turn / 2 % 2];
      std::vector<uint32_t> rows(turn == 5 ? 0 : turn == 6 ? 7 : 10'000 + random.below(1000));
      if (turn % 2 == 0) {
        for (uint32_t& row : rows) row = static_cast<uint32_t>(random.below(source.rows));
        batch.append(source, rows, &threads);
      } else {
        std::iota(rows.begin(), rows.end(), 900U);
        batch.append(source, 900, 900 + rows.size(), &threads);
      }
      for (const uint32_t row : rows) wanted.push_back(cells_of(source, row));
    }
    ASSERT_EQ(batch.rows, wanted.size());
    for (size_t row = 0; row < batch.rows; ++row) ASSERT_EQ(cells_of(batch, row), wanted[row]);
  }
}

}  // namespace
}  // namespace embertide
