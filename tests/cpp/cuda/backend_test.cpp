#include "embertide/cuda/runtime.h"
#include "embertide/embedding/eager_tables.h"
#include "embertide/nn/define.h"
#include "embertide/train/scorer.h"
#include "support/all_layers.h"
#include "support/faulty_files.h"
#include "support/small_model.h"
#include "support/table_calls.h"
#include "support/thread_job.h"

namespace embertide {

class DeviceBlock;

namespace {

class OnDevice : public testing::Test {
 protected:
  void SetUp() override {
    if (!has_device()) GTEST_SKIP();
  }
};

void expect_near(std::span<const float> found, std::span<const float> wanted, float tolerance) {
  ASSERT_EQ(found.size(), wanted.size());
  for (size_t i = 0; i < found.size(); ++i) ASSERT_NEAR(found[i], wanted[i], tolerance) << i;
}

// The outputs, the weights' gradients and the inputs' gradients of some layers, end to end.
std::vector<float> both_passes(Device* device, const std::vector<uint32_t>& offsets,
                               const char* layers = all_layers) {
  ThreadPool threads(1);
  const Graph graph = graph_of(layers);
  const auto plan = Plan::of(graph, Mode::training, Whole::all, threads, device);
  const Tensors& batch = plan->batch();
  std::vector<float> weights(graph.weight_count());
  graph.initialise(1, weights);
  std::optional<Parcel> parcel;
  std::deque<std::vector<float>> held;
  if (device != nullptr) parcel.emplace(*device);
  const auto place = [&](const std::vector<float>& values) {
    if (!parcel) return Twin<float>{held.emplace_back(values).data(), held.back().data()};
    const Twin<float> twin = parcel->make<float>(values.size());
    std::ranges::copy(values, twin.host);
    return twin;
  };
  std::vector<std::pair<ConstMatrix, Matrix>> before;
  std::vector<std::pair<ConstMatrix, Matrix>> after;
  std::vector<std::span<const float>> results;
  Extents extents = {offsets.size() - 1, {{"h", offsets}}};
  if (parcel) extents.on_device["h"] = parcel->put<uint32_t>(offsets);
  plan->bind(extents);
  for (const Matrix given :
       {batch.value(0), batch.value(1), batch.value(2), batch.output_gradient()}) {
    const Twin<float> values = place(Random(given.cols).floats(given.rows * given.cols));
    before.emplace_back(packed_matrix(values.device, given.rows, given.cols), given);
  }
  for (const Matrix wanted : {batch.output(), batch.gradient(0), batch.gradient(2)}) {
    const Twin<float> values = place(std::vector<float>(wanted.rows * wanted.cols));
    after.emplace_back(wanted, packed_matrix(values.device, wanted.rows, wanted.cols));
    results.emplace_back(values.host, wanted.rows * wanted.cols);
  }
  const Twin<float> used = place(weights);
  const Twin<float> gradients = place(std::vector<float>(weights.size()));
  results.emplace_back(gradients.host, weights.size());

  const auto copy = [device](const auto& pairs) {
    for (const auto& [from, to] : pairs)
      device != nullptr ? device->copy_matrix(from, to, false)
                        : kernels().dense.copy(from, to, false);
  };
  if (parcel) parcel->send();
  PlanWeights packed(graph, Mode::training, device != nullptr ? nullptr : &kernels().products);
  packed.take({used.device, weights.size()}, threads);
  const auto given = [](const Tensors&) {};
  // The second pass finds every buffer dirty.
  for (int pass = 0; pass < 2; ++pass) {
    copy(before);
    plan->train(packed, {.seed = 1, .step = 2, .first_row = 3}, given, given,
                {gradients.device, weights.size()});
  }
  copy(after);
  if (parcel) device->wait(parcel->receive());
  std::vector<float> all;
  for (const std::span<const float> each : results) all.insert(all.end(), each.begin(), each.end());
  return all;
}

TEST_F(OnDevice, EveryLayerMatchesTheCpu) {
  std::vector<uint32_t> many = {0};
  for (uint32_t row = 0; row < 300; ++row) many.push_back(many.back() + row % 4);
  for (const std::vector<uint32_t>& offsets : {many, {0, 2}, {0, 0, 0}}) {
    expect_near(both_passes(new_device().get(), offsets), both_passes(nullptr, offsets), 1e-4F);
  }
}

TEST_F(OnDevice, EveryLayerAndLossHasItsFormThere) {
  const auto names = [](const auto& registry) {
    std::vector<std::string> all;
    all.reserve(registry.layers.size() + registry.losses.size());
    for (const auto& [name, layer] : registry.layers) all.push_back("layer " + name);
    for (const auto& [name, loss] : registry.losses) all.push_back("loss " + name);
    return all;
  };
  EXPECT_EQ(names(Registry<DeviceBlock>::get()), names(Registry<CpuBlock>::get()));
  EXPECT_GT(names(Registry<DeviceBlock>::get()).size(), 25U);
}

TEST_F(OnDevice, NoThreadSumsAColumnAlone) {
  const std::vector<uint32_t> offsets(2101, 0);
  longest_serial_sum = 0;
  const std::vector<float> found = both_passes(new_device().get(), offsets);
  EXPECT_LE(longest_serial_sum, 256U);
  expect_near(found, both_passes(nullptr, offsets), 2e-3F);
}

TEST_F(OnDevice, SumsOfRowsAndColumnsHaveTheBitsOfTheCpu) {
  const char* without_products = R"([
    {"name": "moved", "type": "bias", "inputs": ["history"]},
    {"name": "crossed", "type": "cross", "inputs": ["moved"], "layers": 2},
    {"name": "even", "type": "batch_norm", "inputs": ["crossed"], "eps": 1},
    {"name": "sum", "type": "pool", "inputs": ["even"], "mode": "sum"},
    {"name": "x", "type": "concat", "inputs": ["rows", "dense", "sum", "rows", "rows", "rows"]},
    {"name": "cross", "type": "cross", "inputs": ["x"], "layers": 2},
    {"name": "row", "type": "layer_norm", "inputs": ["cross"], "eps": 1},
    {"name": "column", "type": "batch_norm", "inputs": ["row"], "eps": 1},
    {"name": "both", "type": "multiply", "inputs": ["column", "x"]},
    {"name": "out", "type": "reduce", "inputs": ["both"], "mode": "sum", "axis": 0}])";
  for (const uint32_t samples : {1U, 100U, 2101U}) {
    std::vector<uint32_t> offsets = {0};
    for (uint32_t row = 0; row < samples; ++row) offsets.push_back(offsets.back() + row % 23);
    longest_serial_sum = 0;
    const std::vector<float> found = both_passes(new_device().get(), offsets, without_products);
    EXPECT_LE(longest_serial_sum, 256U);
    expect_near(found, both_passes(nullptr, offsets, without_products), 0);
  }
}

TEST_F(OnDevice, LowerPrecisionsAreCloseButNotEqual) {
  const std::vector<uint32_t> offsets(200, 0);
  const std::vector<float> exact = both_passes(new_device().get(), offsets);
  for (const Precision precision : {Precision::tf32, Precision::bf16}) {
    const std::vector<float> found = both_passes(open_device(0, precision).get(), offsets);
    expect_near(std::span(found).first(199), std::span(exact).first(199), 0.02F);
    // cuBLAS is free to keep fp32 for small products.
    EXPECT_TRUE(found != exact || std::string_view(device_kind()) == "cuda");
  }
}

Buffer<float> scores_of(const std::shared_ptr<Model>& model) {
  Feed feed(model, rows(3000), {.batch_size = 64}, model->schema());
  Buffer<float> scores;
  for (Scorer scorer(model); !feed.finished();) scorer.predict(feed, 60, 0, scores);
  return scores;
}

TEST_F(OnDevice, TrainsOverThreeTiersAndItsCheckpointsMove) {
  const TempFolder temp;
  const auto host = new_model(sgd(0.1, 0.5), 128);
  const auto roomy = new_model(sgd(0.1, 0.5), 128, 0, nullptr, 9'000'000);
  const auto tight = new_model(sgd(0.1, 0.5), 128, 3'000'000, nullptr, 130'000);
  for (const auto& model : {host, roomy, tight}) {
    train(model, 0, 2500);
    train(model, 1, 2500);
  }
  EXPECT_TRUE(std::ranges::equal(scores_of(tight), scores_of(roomy)));
  expect_near(scores_of(tight), scores_of(host), 1e-4F);
  EXPECT_GT(tight->store()->context().disk.stats.disk_hits, 100U);
  EXPECT_GT(tight->store()->device_tier()->stats().written_back, 5000U);

  tight->save(temp / "model");
  const auto moved = Model::load(temp / "model", {});
  train(moved, 2, 2500);
  moved->save(temp / "model");
  const auto back = Model::load(temp / "model", {.device = new_device(), .device_memory = 200'000});
  train(host, 2, 2500);
  expect_near(scores_of(back), scores_of(host), 1e-4F);
}

TEST_F(OnDevice, ShardsTrainAsOneStoreDoes) {
  const TempFolder temp;
  const auto whole = new_model(sgd(0.1));
  train(whole, 0, 500);
  ThreadJob::run(3, [&](const auto& job) {
    const auto model = new_model(sgd(0.1), 4, 0, job, 1000);
    train(model, 0, 500);
    model->save(temp / "model");
  });
  expect_near(scores_of(Model::load(temp / "model", {})), scores_of(whole), 1e-4F);
}

// Returns the totals, and the message of an error if there is one.
std::pair<TrainingTotals, std::string> train_steps(const std::shared_ptr<Model>& model,
                                                   uint64_t steps) {
  Feed feed(model, rows(20), {.batch_size = 200}, model->schema());
  Trainer trainer(model);
  const std::string error = error_of([&] { trainer.run(feed, steps, 60); });
  return {trainer.totals(), error};
}

// The bad step is the last of a run, or has another queued after it.
TEST_F(OnDevice, ABadStepAndTheNextChangeNoWeightOrClock) {
  const auto start = [] { return new_model(sgd(1e4, 0.5), 4, 0, nullptr, 10'000); };
  const uint64_t good = train_steps(start(), 20).first.steps;
  ASSERT_TRUE(good > 0 && good < 18);
  const auto stopped = start();
  const double loss = train_steps(stopped, good).first.loss;
  for (const uint64_t steps : {good + 1, good + 5}) {
    const auto model = start();
    const auto [totals, error] = train_steps(model, steps);
    EXPECT_PRED_FORMAT2(testing::IsSubstring, cat("diverged at step ", good + 1), error);
    EXPECT_TRUE(totals.steps == good && totals.loss == loss);
    EXPECT_EQ(model->store()->steps(), std::min(steps, good + 2));
    EXPECT_TRUE(std::ranges::equal(model->weights().whole(), stopped->weights().whole()));
    EXPECT_TRUE(model->weights().clock() == good && model->store()->table("t").clock == good);
    EagerTables found(model->store());
    EagerTables wanted(stopped->store());
    EXPECT_EQ(contents(found, found.store().table("t")),
              contents(wanted, wanted.store().table("t")));
  }
}

// Each round names the next one's keys, and removes or assigns some while they are on their way.
TEST_F(OnDevice, RowsThatAreOnTheirWayKeepTheirValues) {
  std::array<EagerTables, 2> sides = {EagerTables(std::make_shared<Store>(StoreOptions{})),
                                      EagerTables(std::make_shared<Store>(StoreOptions{
                                          .device = new_device(), .device_memory = 1500}))};
  for (EagerTables& tables : sides) {
    Random random(5);
    Table& table = tables.store().add_table(table_settings("t", 3, adam()));
    const auto draw = [&](size_t count) {
      std::vector<Key> keys(count);
      for (Key& key : keys) key = random.below(90);
      return keys;
    };
    std::vector<Key> coming = draw(15);
    for (int round = 0; round < 500; ++round) {
      add_gradients(tables, {&table, coming}, random.floats(45));
      tables.step();
      tables.prefetch(std::vector<FieldIds>{{&table, coming = draw(15)}});
      if (round % 3 == 0) tables.remove(table, draw(5));
      if (round % 5 == 0)
        tables.assign(table, draw(5), packed_matrix(random.floats(15).data(), 5, 3));
    }
  }
  EXPECT_EQ(contents(sides[1], sides[1].store().table("t")),
            contents(sides[0], sides[0].store().table("t")));
  EXPECT_GT(sides[1].store().device_tier()->stats().fetched_ahead, 2000U);
}

}  // namespace
}  // namespace embertide
