#include "embertide/compute/device_memory.h"
#include "embertide/cuda/runtime.h"
#include "support/helpers.h"

namespace embertide {
namespace {

bool is_emulated() { return std::string_view(device_kind()) == "emulated"; }

struct Addition {
  float* sum;
  float term;
};

void add_term(const void* parameter) {
  const auto* addition = static_cast<const Addition*>(parameter);
  *addition->sum += addition->term;
}

// If it did not, the tests of replayed steps would prove nothing.
TEST(EmulatedRuntime, AGraphKeepsThePointersAndScalarsOfItsCapture) {
  if (!is_emulated()) GTEST_SKIP();
  const std::unique_ptr<Runtime> runtime = open_runtime(0, Precision::fp32);
  void* earlier = runtime->enter();
  std::array<float, 2> sums{};
  std::array<Addition, 1> addition = {{{sums.data(), 1}}};
  const std::unique_ptr<Replay> graph = runtime->capture([&] {
    runtime->start(Stream::compute, reinterpret_cast<Kernel>(&add_term), 1,
                   std::as_bytes(std::span(addition)));
  });
  addition[0] = {&sums[1], 5};
  graph->start();
  graph->start();
  runtime->record(Stream::compute, 1);
  EXPECT_EQ(sums, (std::array<float, 2>{0, 0}));
  runtime->wait({Stream::compute, 1});
  EXPECT_EQ(sums, (std::array<float, 2>{2, 0}));
  EXPECT_EQ(runtime->capture([&] { runtime->wait({Stream::compute, 1}); }), nullptr);
  EXPECT_EQ(runtime->capture([&] { runtime->allocate(8, Space::device); }), nullptr);
  EXPECT_ERROR(runtime->wait({Stream::compute, 2}), "has not been recorded");
  runtime->leave(earlier);
}

// The emulated runtime refuses any call while it is not the thread's.
TEST(EmulatedRuntime, ADeviceGivesTheThreadItsEarlierOneBack) {
  if (!is_emulated()) GTEST_SKIP();
  const std::unique_ptr<Runtime> other = open_runtime(1, Precision::fp32);
  EXPECT_ERROR(other->free_memory(), "not this thread's device");
  void* earlier = other->enter();
  {
    const std::shared_ptr<Device> device = new_device();
    DeviceMemory memory(*device);
    std::vector<float> values = {1, 2, 3};
    Parcel(*device, Stream::copy).upload(values, memory.floats(3));
    device->follow(0);
    Parcel(*device).download(memory.floats(), values);
    device->lead(0);
    EXPECT_ERROR(memory.allocate(size_t{1} << 40), "cannot allocate");
    EXPECT_GT(other->free_memory(), 0U);
  }
  EXPECT_GT(other->free_memory(), 0U);
  other->leave(earlier);
}

TEST(Capability, OldCardsAndPrecisionsThatACardLacksAreRefused) {
  EXPECT_ERROR(check_capability("cuda:0 (V100)", 70, Precision::fp32),
               "cuda:0 (V100) has compute capability 7.0, and Embertide needs 7.5 or later");
  EXPECT_ERROR(check_capability("T4", 75, Precision::tf32), "tf32 needs compute capability 8.0");
  EXPECT_ERROR(check_capability("T4", 75, Precision::bf16), "T4 has compute capability 7.5");
  EXPECT_ERROR(check_capability("T4", 75, Precision::fp32), "no error");
  EXPECT_ERROR(check_capability("A100", 80, Precision::bf16), "no error");
}

// Each round has other places, sizes and factors, and now and then its product has too.
TEST(OnDeviceTape, AReplayHasTheArgumentsOfItsOwnRound) {
  if (!has_device()) GTEST_SKIP();
  const std::shared_ptr<Device> device = new_device();
  Random random(1);
  Parcel parcel(*device);
  DeviceMemory memory(*device);
  const Matrix room = packed_matrix(memory.floats(300), 3, 100);
  for (size_t round = 0; round < 60; ++round) {
    const std::vector<float> given = random.floats(2 + random.below(60));
    const auto factor = static_cast<float>(round);
    const Matrix own = room.row_range(round / 5 % 2, round / 5 % 2 + 1).col_range(0, given.size());
    const Matrix square = room.row_range(2, 3).col_range(0, 1);
    parcel.reset();
    parcel.make<float>(random.below(100));
    const float* sent = parcel.put<float>(given);
    const Runs<DeviceValues> values =
        parcel.put(std::vector<DeviceValues>{{0, own.data}}, given.size());
    const Twin<float> found = parcel.make<float>(given.size() + 1);
    parcel.send();
    device->copy_matrix(packed_matrix(sent, 1, given.size()), own, false);
    device->scale(values, factor, nullptr);
    device->multiply({own.col_range(0, 1)}, {own.col_range(1, 2)}, square, false);
    device->copy_matrix(own, packed_matrix(found.device, 1, given.size()), false);
    device->copy_matrix(square, packed_matrix(found.device + given.size(), 1, 1), false);
    device->wait(parcel.receive());
    for (size_t i = 0; i < given.size(); ++i) ASSERT_EQ(found.host[i], given[i] * factor) << round;
    ASSERT_EQ(found.host[given.size()], found.host[0] * found.host[1]) << round;
  }
  EXPECT_EQ(device->counts.replays, 56U);
  EXPECT_EQ(device->counts.waits, 60U);
}

}  // namespace
}  // namespace embertide
