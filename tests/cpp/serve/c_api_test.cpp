#include <thread>

#include "embertide/serve/embertide.h"
#include "embertide/serve/exporter.h"
#include "embertide/train/scorer.h"
#include "support/faulty_files.h"
#include "support/small_model.h"

namespace embertide {
namespace {

constexpr size_t request_rows = 5001;

// An export after one epoch, and the delta to the second.
class CApi : public testing::Test {
 protected:
  void SetUp() override {
    const auto model = new_model(adam());
    for (const uint64_t epoch : {0U, 1U}) {
      train(model, epoch, 20 + 10 * epoch);
      model->save(temp / cat(epoch));
      Feed feed(model, rows(40), {.batch_size = 64}, model->schema());
      for (Scorer scorer(model); !feed.finished();) scorer.predict(feed, 60, 0, wanted[epoch]);
    }
    export_model(files, temp / "0", temp / "export", {}, [] {});
    export_model(files, temp / "1", temp / "delta", {.since = temp / "export"}, [] {});
    ASSERT_EQ(embertide_open((temp / "export").c_str(), 2, &predictor), EMBERTIDE_OK);
    for (size_t row = 0; row < request_rows; ++row) {
      ids.push_back(static_cast<int32_t>(row % 40));
      missing.push_back(row % 7 == 0 ? 1 : 0);
    }
    request = {
        {.name = "x", .type = EMBERTIDE_DOUBLE, .shared = 1, .values = &x},
        {.name = "id", .type = EMBERTIDE_INT32, .values = ids.data(), .missing = missing.data()}};
  }
  void TearDown() override { embertide_close(predictor); }

  // The epoch whose scores the request gets, or else the message.
  std::string outcome(size_t size = request_rows) {
    std::vector<float> scores(size);
    if (embertide_predict(predictor, request.data(), request.size(), size, scores.data()) !=
        EMBERTIDE_OK) {
      return embertide_last_error();
    }
    const auto close = [](float a, float b) { return std::abs(a - b) < 1e-6; };
    for (const size_t epoch : {0U, 1U}) {
      if (std::equal(scores.begin(), scores.end(), wanted[epoch].begin(), close)) return cat(epoch);
    }
    return "neither";
  }

  TempFolder temp;
  FaultyFiles files;
  std::array<Buffer<float>, 2> wanted;
  embertide_predictor* predictor = nullptr;
  double x = 1;
  std::vector<int32_t> ids;
  std::vector<uint8_t> missing;
  std::vector<embertide_column> request;
};

TEST_F(CApi, ServesThreadsWhileADeltaIsApplied) {
  EXPECT_EQ(outcome(), "0");
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      std::string seen;
      do seen = outcome();
      while (seen == "0");
      EXPECT_EQ(seen, "1");
    });
  }
  EXPECT_EQ(embertide_apply(predictor, (temp / "delta").c_str()), EMBERTIDE_OK);
  EXPECT_EQ(embertide_apply(predictor, (temp / "delta").c_str()), EMBERTIDE_INVALID);
  EXPECT_EQ(embertide_steps(predictor), 202U);
}

TEST_F(CApi, TakesTextAndListsAndNamesEachFault) {
  const std::array<const char*, 4> texts = {nullptr, "1", "2", "3"};
  request[1] = {.name = "id", .type = EMBERTIDE_TEXT, .values = &texts};
  EXPECT_EQ(outcome(4), "0");
  std::array<int64_t, 5> offsets = {0, 0, 2, 3, 4};
  request[1].offsets = offsets.data();
  EXPECT_EQ(outcome(4), "0");
  offsets[3] = 1;
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "offsets of column 'id' must rise", outcome(4));
  request[1] = {.name = "id", .type = 9};
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "no embertide_type", outcome(4));
  request[1].type = EMBERTIDE_INT64;
  EXPECT_EQ(outcome(4), "column 'id' has no values");
  request[1].name = "x";
  EXPECT_EQ(outcome(4), "the request has column 'x' twice");
  request[1].name = "other";
  EXPECT_EQ(outcome(4), "the request has no column 'id'");
  request[1].name = nullptr;
  EXPECT_EQ(outcome(4), "a column's name is NULL");

  EXPECT_STREQ(embertide_column_name(predictor, embertide_column_count(predictor) - 1), "id");
  EXPECT_STREQ(embertide_output_name(predictor, 0), "y");
  EXPECT_EQ(embertide_output_name(predictor, 1), nullptr);
  EXPECT_EQ(embertide_predict(nullptr, request.data(), 2, 1, nullptr), EMBERTIDE_INVALID);
  embertide_predictor* other = predictor;
  EXPECT_EQ(embertide_open((temp / "absent").c_str(), 1, &other), EMBERTIDE_NOT_FOUND);
  EXPECT_EQ(other, nullptr);
}

TEST_F(CApi, AnExportThatFailsAtAnyCallLeavesOneWholeState) {
  for (size_t calls = 0; outcome() != "1"; ++calls) {
    ASSERT_EQ(outcome(), "0");
    ASSERT_LT(calls, 100U);
    files.fail_after(calls, true);
    error_of([&] { export_model(files, temp / "1", temp / "export", {}, [] {}); });
    files.cut_power();
    files.heal();
    embertide_close(predictor);
    ASSERT_EQ(embertide_open((temp / "export").c_str(), 1, &predictor), EMBERTIDE_OK);
  }
}

}  // namespace
}  // namespace embertide
