#include "embertide/train/far_reader.h"

#include "support/small_model.h"

namespace embertide {
namespace {

std::unique_ptr<BatchReader> numbered_batches(size_t bad_row = SIZE_MAX) {
  const auto source = std::make_shared<CountingSource>(std::vector<size_t>{3000}, 100, 20);
  source->bad_row = bad_row;
  return std::make_unique<BatchReader>(source, Schema(CountingSource::schema(), Targets::labels),
                                       ReadOrder{.batch_size = 10});
}

TEST(FarReader, KeepsTheOrderAndItsShareWheneverThatIsGiven) {
  LookAheadShare share;
  FarReader reader(numbered_batches(), share);
  const std::atomic<bool> cancelled{false};
  Batch batch;
  size_t farthest = 0;
  const auto check = [&farthest](const Batch& coming, size_t number) {
    EXPECT_EQ(coming.dense[0], static_cast<float>(10 * number));
    farthest = number;
  };
  for (size_t number = 0; number < 300; ++number) {
    ASSERT_TRUE(reader.next(batch, cancelled));
    EXPECT_EQ(batch.dense[0], static_cast<float>(10 * number));
    if (number == 5) share.allowed = 30 * FarReader::bytes(batch);
    while (number > 5 && farthest < std::min<size_t>(number + 25, 299)) {
      if (!reader.show_next(check)) std::this_thread::yield();
    }
    EXPECT_LE(share.held, share.allowed + (number > 5 ? 100 : 0));
  }
  EXPECT_FALSE(reader.next(batch, cancelled));
  EXPECT_EQ(share.held, 0U);
}

TEST(FarReader, ThrowsOnlyAfterTheBatchesThatAPlainReaderGives) {
  const auto batches_before_error = [](size_t allowed) {
    LookAheadShare share = {.allowed = allowed};
    FarReader reader(numbered_batches(2005), share);
    const std::atomic<bool> cancelled{false};
    Batch batch;
    size_t count = 0;
    const std::string error = error_of([&] {
      while (reader.next(batch, cancelled)) ++count;
    });
    EXPECT_NE(error, "no error");
    return count;
  };
  EXPECT_EQ(batches_before_error(1'000'000), batches_before_error(0));
}

TEST(FarReader, GivesItsShareBackWhenItIsClosedEarly) {
  LookAheadShare share = {.allowed = 50'000};
  FarReader reader(numbered_batches(), share);
  Batch batch;
  ASSERT_TRUE(reader.next(batch, std::atomic<bool>{false}));
  while (share.held == 0) std::this_thread::yield();
  reader.close();
  EXPECT_EQ(share.held, 0U);
}

}  // namespace
}  // namespace embertide
