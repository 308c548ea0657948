#include "embertide/compute/device_memory.h"
#include "embertide/nn/plan.h"
#include "embertide/nn/targets.h"
#include "support/helpers.h"

namespace embertide {
namespace {

// One plan of a softmax over the batch, on a device or else on the CPU.
class SoftmaxRounds {
 public:
  explicit SoftmaxRounds(Device* device)
      : device_(device),
        plan_(Plan::of(graph_, Mode::training, Whole::all, threads_, device)),
        weights_(graph_, Mode::training, device != nullptr ? nullptr : &kernels().products) {
    if (device != nullptr) parcel_.emplace(*device);
  }

  // The losses and both gradients. Each round has other values, and other lists of the same total.
  std::vector<float> run(uint32_t round) {
    std::vector<uint32_t> offsets = {0};
    for (uint32_t row = 0; row < rows; ++row) offsets.push_back(offsets.back() + (row + round) % 5);
    Extents extents = {rows, {{"h", offsets}}};
    if (parcel_) {
      parcel_->reset();
      extents.on_device["h"] = parcel_->put<uint32_t>(offsets);
    }
    plan_->bind(extents);
    const Tensors& batch = plan_->batch();
    const std::array given = {batch.value(0), batch.value(1), batch.value(2),
                              batch.output_gradient()};
    const std::array wanted = {batch.output(), batch.gradient(0), batch.gradient(1)};
    Random random(round);
    std::vector<Twin<float>> twins;
    twins.reserve(given.size() + wanted.size());
    for (const Matrix each : given) twins.push_back(place(random.floats(each.rows * each.cols)));
    for (const Matrix each : wanted)
      twins.push_back(place(std::vector<float>(each.rows * each.cols)));
    const Targets targets = {packed_matrix(twins[2].host, rows, Targets::width)};
    for (size_t query = 0; query < offsets.back(); ++query)
      targets.answer(query) = static_cast<float>(random.below(rows));

    if (parcel_) parcel_->send();
    auto twin = twins.begin();
    for (const Matrix each : given) copy(packed_matrix(twin++->device, each.rows, each.cols), each);
    plan_->train(weights_, {}, [](const Tensors&) {}, [](const Tensors&) {}, {});
    for (const Matrix each : wanted)
      copy(each, packed_matrix(twin++->device, each.rows, each.cols));
    if (parcel_) device_->wait(parcel_->receive());
    std::vector<float> found;
    for (size_t i = 0; i < wanted.size(); ++i) {
      const float* values = twins[given.size() + i].host;
      found.insert(found.end(), values, values + wanted[i].rows * wanted[i].cols);
    }
    return found;
  }

 private:
  using Targets = TargetColumns<Matrix>;
  static constexpr uint32_t rows = 70;

  Twin<float> place(const std::vector<float>& values) {
    if (!parcel_) return {held_.emplace_back(values).data(), held_.back().data()};
    const Twin<float> twin = parcel_->make<float>(values.size());
    std::ranges::copy(values, twin.host);
    return twin;
  }
  void copy(ConstMatrix from, Matrix to) {
    parcel_ ? device_->copy_matrix(from, to, false) : kernels().dense.copy(from, to, false);
  }

  Device* device_;
  ThreadPool threads_{1};
  Graph graph_{
      {{"q", {"h", {19}}, true}, {"c", {"", {19}}, true}, {"t", {"", {Targets::width}}, false}},
      {Json::parse(R"({"name": "loss", "type": "batch_softmax", "inputs": ["q", "c", "t"]})")}};
  std::unique_ptr<Plan> plan_;
  PlanWeights weights_;
  std::optional<Parcel> parcel_;
  std::vector<std::vector<float>> held_;
};

TEST(OnDeviceSoftmax, OverTheBatchMatchesTheCpuWhenItIsReplayed) {
  if (!has_device()) GTEST_SKIP();
  const std::shared_ptr<Device> device = new_device();
  SoftmaxRounds there(device.get());
  SoftmaxRounds here(nullptr);
  for (uint32_t round = 0; round < 10; ++round) {
    const std::vector<float> found = there.run(round);
    const std::vector<float> wanted = here.run(round);
    ASSERT_EQ(found.size(), wanted.size());
    for (size_t i = 0; i < found.size(); ++i) ASSERT_NEAR(found[i], wanted[i], 1e-4) << round;
  }
  EXPECT_GE(device->counts.replays, 4U);
}

}  // namespace
}  // namespace embertide
