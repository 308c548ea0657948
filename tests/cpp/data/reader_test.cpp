#include <deque>
#include <thread>

#include "embertide/data/batch_reader.h"
#include "embertide/data/head_start.h"
#include "embertide/data/piece_cache.h"
#include "support/counting_source.h"
#include "support/helpers.h"

namespace embertide {
namespace {

std::shared_ptr<CountingSource> counting(size_t chunk_rows,
                                         const ReadOptions& options = {.threads = 3}) {
  auto source =
      std::make_shared<CountingSource>(std::vector<size_t>{400, 0, 3, 596}, chunk_rows, 50);
  source->options = options;
  return source;
}

BatchReader reader_of(const std::shared_ptr<Source>& source, const ReadOrder& order) {
  return {source, Schema(CountingSource::schema(), Targets::labels), order};
}

// The row numbers of one epoch, once each row's cells have been checked against its number.
std::vector<size_t> read_all(const std::shared_ptr<Source>& source, const ReadOrder& order) {
  BatchReader reader = reader_of(source, order);
  std::vector<size_t> numbers;
  Batch batch;
  while (reader.next(batch, false)) {
    EXPECT_EQ(numbers.size() % order.batch_size, 0U);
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

std::vector<size_t> read_all(size_t chunk_rows, const ReadOrder& order) {
  return read_all(counting(chunk_rows), order);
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

TEST(BatchReader, AHeadStartIsTakenOverOnlyByAReaderOfItsSplits) {
  const ReadOrder order = {.batch_size = 10, .window = 95, .seed = 1};
  const std::shared_ptr<CountingSource> source = counting(64);
  const auto start = HeadStart::on(source, Schema(CountingSource::schema(), Targets::labels),
                                   splits_of(*source, order, 0));
  while (source->rows_read == 0) std::this_thread::yield();
  const ReadOrder in_turn = {.batch_size = 10};
  const ReadOrder resumed = {.batch_size = 10, .window = 95, .seed = 1, .first_batch = 70};
  ASSERT_NE(splits_of(*source, in_turn, 0), splits_of(*source, order, 0));
  EXPECT_EQ(read_all(source, in_turn), read_all(64, in_turn));
  EXPECT_EQ(read_all(source, order), read_all(64, order));
  EXPECT_EQ(source->rows_read, 2 * 999U);
  EXPECT_EQ(read_all(source, resumed), read_all(64, resumed));
}

// Checkpoints hold a place in this order, so it can never change.
TEST(BatchReader, RanksTakeSlicesOfShuffledWindows) {
  std::vector<size_t> wanted(999);
  std::iota(wanted.begin(), wanted.end(), 0U);
  for (size_t first = 0; first < wanted.size(); first += 300) {
    const uint64_t stream = substream(substream(7, 2), first / 300 + 1);
    for (size_t i = std::min<size_t>(300, wanted.size() - first); i > 1; --i) {
      std::swap(wanted[first + i - 1], wanted[first + substream(stream, i) % i]);
    }
  }
  const auto source = std::make_shared<CountingSource>(std::vector<size_t>{999}, 64, 50);
  std::deque<BatchReader> ranks;
  for (size_t rank = 0; rank < 3; ++rank) {
    ranks.push_back(reader_of(source, {.batch_size = 50,
                                       .window = 290,
                                       .seed = 7,
                                       .epoch = 2,
                                       .first_batch = 8,
                                       .rank = rank,
                                       .ranks = 3}));
  }
  std::vector<size_t> numbers;
  Batch batch;
  for (size_t turn = 0; ranks[turn % 3].next(batch, false); ++turn) {
    for (const float number : batch.dense) numbers.push_back(static_cast<size_t>(number));
  }
  EXPECT_EQ(numbers, std::vector(wanted.begin() + 400, wanted.end()));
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

// Each run takes one batch, as a job that is killed after every step would.
TEST(BatchReader, BookmarksGiveTheSameBatchesAndSaveTheReading) {
  for (const size_t window : {0U, 45U}) {
    for (const size_t cache_bytes : {0U, 1'000'000U}) {
      const auto source = counting(16, {.threads = 2, .skip_bad_rows = true});
      source->bad_row = 500;
      ReadOrder order = {.batch_size = 10, .window = window, .seed = 3};
      const std::vector<size_t> all = read_all(source, order);
      if (cache_bytes > 0) source->options.cache = std::make_shared<PieceCache>(cache_bytes);
      order.bookmarks = std::make_shared<Bookmarks>();
      for (; order.first_batch < 100; ++order.first_batch) {
        const auto saved = std::make_shared<Bookmarks>();
        for (const Bookmark& mark : order.bookmarks->advance_to(order.first_batch))
          saved->add(mark);
        order.bookmarks = saved;
        source->rows_read = 0;
        const std::vector<size_t> rest = read_all(source, order);
        ASSERT_EQ(rest, std::vector(all.end() - std::ssize(rest), all.end()));
        ASSERT_EQ(rest.size() + order.first_batch * 10, all.size());
        EXPECT_LE(source->rows_read, rest.size() + window + 2 * size_t{16});
      }
    }
  }
}

TEST(BatchReader, DropsOnlyTheRemainder) {
  EXPECT_EQ(read_all(64, {.batch_size = 10, .window = 100, .drop_remainder = true}).size(), 990U);
}

TEST(BatchReader, ThreadsAndACacheChangeNothing) {
  const ReadOrder order = {.batch_size = 10, .window = 95};
  const std::vector<size_t> wanted = read_all(counting(16, {.threads = 1}), order);
  for (const size_t bytes : {100U, 20'000U, 1'000'000U}) {
    const auto cache = std::make_shared<PieceCache>(bytes);
    const auto source = counting(16, {.threads = 8, .cache = cache});
    std::thread beside([&] { EXPECT_EQ(read_all(source, order), wanted); });
    EXPECT_EQ(read_all(source, order), wanted);
    beside.join();
    source->opened = 0;
    EXPECT_EQ(read_all(source, order), wanted);
    EXPECT_EQ(source->opened == 0, bytes == 1'000'000);
    EXPECT_LE(cache->bytes(), bytes);
  }
}

TEST(BatchReader, ABadRowThrowsWithItsPlaceOrIsSkipped) {
  const auto source = counting(16);
  source->bad_row = 500;
  EXPECT_ERROR(read_all(source, {.batch_size = 10}), "counting, row 98, column 'y'");
  source->options.skip_bad_rows = true;
  const std::vector<size_t> numbers = read_all(source, {.batch_size = 10, .first_batch = 45});
  EXPECT_EQ(numbers.size(), 548U);
  EXPECT_EQ(numbers[50], 501U);
  EXPECT_EQ(source->skipped_rows, 1U);
}

TEST(BatchReader, MayBeDroppedAtAnyPoint) {
  for (size_t taken = 0; taken < 40; ++taken) {
    BatchReader reader = reader_of(counting(5), {.batch_size = 20});
    Batch batch;
    for (size_t i = 0; i < taken; ++i) ASSERT_TRUE(reader.next(batch, false));
  }
}

}  // namespace
}  // namespace embertide
