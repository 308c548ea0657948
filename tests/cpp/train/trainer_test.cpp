#include "embertide/train/trainer.h"

#include <cmath>

#include "embertide/train/scorer.h"
#include "support/faulty_files.h"
#include "support/small_model.h"
#include "support/thread_job.h"

namespace embertide {
namespace {

std::map<std::string, double> evaluate(const std::shared_ptr<Model>& model, size_t ids) {
  Feed feed(model, rows(ids), shared(*model, {.batch_size = 64}), model->schema());
  Scorer scorer(model);
  while (!feed.finished()) scorer.evaluate(feed, 60);
  scorer.gather_metrics();
  return scorer.metrics(0).values();
}

TEST(Trainer, LearnsAndGoesOnFromASaveAsIfUnbroken) {
  const TempFolder temp;
  const auto model = new_model(adam());
  train(model, 0);
  model->save(temp / "model");
  const auto loaded = Model::load(temp / "model", {.threads = 2});
  train(model, 1);
  train(loaded, 1);
  EXPECT_TRUE(std::ranges::equal(model->weights().whole(), loaded->weights().whole()));
  EXPECT_EQ(evaluate(model, 20)["logloss"], evaluate(loaded, 20)["logloss"]);
  EXPECT_GT(evaluate(model, 20)["auc"], 0.98);

  EXPECT_LT(evaluate(model, 2000)["auc"], 0.6);
  EXPECT_EQ(model->store()->table("t").size(), 20U) << "evaluation makes no rows";
}

TEST(Trainer, FetchingAheadUnderATinyBudgetChangesNoBit) {
  const auto roomy = new_model(adam(), 128);
  const auto tight = new_model(adam(), 128, 3'000'000);
  for (const auto& model : {roomy, tight}) {
    train(model, 0, 2500);
    train(model, 1, 2500);
  }
  EXPECT_TRUE(std::ranges::equal(roomy->weights().whole(), tight->weights().whole()));
  EXPECT_EQ(evaluate(roomy, 4000)["logloss"], evaluate(tight, 4000)["logloss"]);
  EXPECT_GT(tight->store()->context().disk.stats.disk_hits, 2000U);
}

TEST(Trainer, LookingFarAheadChangesNoBit) {
  const auto roomy = new_model(adam(), 256);
  const auto tight = new_model(adam(), 256, 9'000'000);
  for (const auto& model : {roomy, tight}) {
    for (uint64_t epoch = 0; epoch < 3; ++epoch) train(model, epoch, 5000);
  }
  EXPECT_GT(tight->store()->budget().look_ahead.allowed, 0U);
  EXPECT_EQ(tight->store()->budget().look_ahead.held, 0U);
  EXPECT_TRUE(std::ranges::equal(roomy->weights().whole(), tight->weights().whole()));
  EXPECT_EQ(evaluate(roomy, 5000)["logloss"], evaluate(tight, 5000)["logloss"]);
}

TEST(Trainer, ADivergingRunStopsWithFiniteWeights) {
  const auto model = new_model(sgd(1e6));
  EXPECT_ERROR(train(model, 0), "step");
  for (const float weight : model->weights().whole()) ASSERT_TRUE(std::isfinite(weight));
}

TEST(Trainer, AStepOfSeveralBatchesIsOneOfALargeBatch) {
  std::vector<double> losses;
  for (const size_t count : {1U, 4U}) {
    const auto model = new_model(sgd(0.5));
    Feed feed(model, rows(20), {.batch_size = 200 / count}, model->schema());
    Trainer trainer(model, Json::object({{"accumulate", uint64_t{count}}, {"clip_norm", 0.1}}));
    while (!feed.finished()) trainer.run(feed, 7, 60);
    EXPECT_EQ(trainer.totals().steps, 26U);
    losses.push_back(evaluate(model, 20)["logloss"]);
  }
  EXPECT_NEAR(losses[0], losses[1], 1e-6);
}

TEST(Trainer, ShardsTrainAsOneStoreDoesAndLoadOnAnotherCount) {
  const TempFolder temp;
  const auto whole = new_model(sgd(0.1));
  train(whole, 0);
  train(whole, 1);
  const double wanted = evaluate(whole, 30)["logloss"];
  ThreadJob::run(3, [&](const auto& job) {
    const auto model = new_model(sgd(0.1), 4, 0, job);
    train(model, 0);
    model->save(temp / "model");
    EXPECT_ERROR(train(new_model(sgd(1e6), 4, 0, job), 0), "diverged");
  });
  ThreadJob::run(2, [&](const auto& job) {
    const auto model = Model::load(temp / "model", {.threads = 1, .communicator = job});
    train(model, 1);
    model->save(temp / "model");
    const double found = evaluate(model, 30)["logloss"];
    EXPECT_NEAR(job->rank() == 0 ? found : wanted, wanted, 1e-5);
  });
  EXPECT_NEAR(evaluate(Model::load(temp / "model", {}), 30)["logloss"], wanted, 1e-5);
}

TEST(Job, EveryProcessCanLoadAsSoonAsItHasSaved) {
  const TempFolder temp;
  ThreadJob::run(4, [&](const auto& job) {
    const auto model = new_model(sgd(0.1), 4, 0, job);
    for (int round = 0; round < 30; ++round) {
      model->save(temp / "model");
      EXPECT_NO_THROW(FolderReader(local_file_system(), temp / "model"));
    }
  });
}

TEST(Auc, MergedPointsStayCloseToExactOnes) {
  Auc exact;
  Auc small(1 << 14);
  Random random(4);
  for (int i = 0; i < 200'000; ++i) {
    const float score = random.floats(1)[0] + static_cast<float>(i) * 1e-5F;
    const float label = random.floats(1)[0] * 2 < score - 1 ? 1 : 0;
    exact.add(score, label, 1);
    small.add(score, label, 1);
  }
  EXPECT_NE(small.value(), exact.value());
  EXPECT_NEAR(small.value(), exact.value(), 1e-4);
}

}  // namespace
}  // namespace embertide
