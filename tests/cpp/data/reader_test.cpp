#include <cmath>

#include "embertide/data/batch_reader.h"
#include "embertide/data/cells.h"
#include "support/counting_source.h"
#include "support/helpers.h"

namespace embertide {
namespace {

TEST(Cells, OnlyCanonicalDecimalsAreIntegers) {
  EXPECT_EQ(key_of_text("0"), 0U);
  EXPECT_EQ(key_of_text("-1"), UINT64_MAX);
  EXPECT_EQ(key_of_text("18446744073709551615"), UINT64_MAX);
  EXPECT_EQ(key_of_text("-9223372036854775808"), uint64_t{1} << 63);
  for (const char* text : {"", "-", "-0", "00", "0123", "+1", " 1", "1.0", "1e3", "--1",
                           "18446744073709551616", "-9223372036854775809"}) {
    EXPECT_EQ(key_of_text(text), hash_text(text)) << text;
  }
}

TEST(Cells, NumbersAreFiniteOrMissing) {
  EXPECT_EQ(number_of_text(" +1.5e2\t"), 150);
  EXPECT_TRUE(std::isnan(number_of_text("N/A").value_or(0)));
  for (const char* text : {"61e43922", "inf", "1,5", "0x10", "+-1", "1 2"}) {
    EXPECT_FALSE(number_of_text(text)) << text;
  }
}

// The row numbers of one epoch, once each row's cells have been checked against its number.
std::vector<size_t> read_all(size_t chunk_rows, const ReadOrder& order) {
  const auto source =
      std::make_shared<CountingSource>(std::vector<size_t>{400, 0, 3, 596}, chunk_rows, 50);
  BatchReader reader(source, Schema(CountingSource::schema()), order);
  std::vector<size_t> numbers;
  Batch batch;
  while (reader.next(batch, false)) {
    EXPECT_EQ(batch.rows, std::min(order.batch_size,
                                   999 - order.first_batch * order.batch_size - numbers.size()));
    IdColumn& ids = batch.ids[0];
    ids.ensure_offsets();
    for (size_t row = 0; row < batch.rows; ++row) {
      const auto number = static_cast<size_t>(batch.dense[row]);
      const std::vector<Key> bag(ids.keys.data() + ids.offsets[row],
                                 ids.keys.data() + ids.offsets[row + 1]);
      EXPECT_EQ(bag, std::vector<Key>(number % 7 == 0 ? 0 : 1, number % 50));
      EXPECT_EQ(batch.labels[row], static_cast<float>(number % 2));
      numbers.push_back(number);
    }
  }
  return numbers;
}

TEST(BatchReader, AnEpochIsAPermutationThatIgnoresChunks) {
  std::vector<size_t> all(999);
  std::iota(all.begin(), all.end(), 0U);
  EXPECT_EQ(read_all(64, {.batch_size = 10}), all);
  for (const size_t window : {1U, 95U, 5000U}) {
    const ReadOrder order = {.batch_size = 10, .window = window, .seed = 1};
    std::vector<size_t> numbers = read_all(1, order);
    EXPECT_EQ(numbers, read_all(333, order));
    EXPECT_NE(numbers, read_all(333, {10, window, 2, 0}));
    EXPECT_NE(numbers, read_all(333, {10, window, 1, 1}));
    std::ranges::sort(numbers);
    EXPECT_EQ(numbers, all);
  }
}

TEST(BatchReader, StartsAtAnyBatch) {
  for (const size_t window : {0U, 95U, 5000U}) {
    const std::vector<size_t> all = read_all(64, {.batch_size = 10, .window = window});
    for (const ptrdiff_t first : {1, 10, 41, 99, 100}) {
      const ReadOrder order = {
          .batch_size = 10, .window = window, .first_batch = static_cast<uint64_t>(first)};
      EXPECT_EQ(read_all(64, order),
                std::vector(all.begin() + std::min<ptrdiff_t>(first * 10, 999), all.end()));
    }
  }
}

TEST(BatchReader, DropsOnlyTheRemainder) {
  EXPECT_EQ(read_all(64, {.batch_size = 10, .window = 100, .drop_remainder = true}).size(), 990U);
}

}  // namespace
}  // namespace embertide
