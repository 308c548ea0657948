#pragma once

#include <gtest/gtest.h>

#include <random>
#include <string>
#include <vector>

#include "embertide/base/error.h"
#include "embertide/base/function_ref.h"
#include "embertide/base/json.h"
#include "embertide/compute/levels.h"
#include "embertide/cuda/open.h"

namespace embertide {

// The message of the Error that `body` throws, or "no error".
inline std::string error_of(FunctionRef<void()> body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

#define EXPECT_ERROR(statement, text) \
  EXPECT_PRED_FORMAT2(testing::IsSubstring, text, error_of([&] { statement; }))

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  size_t below(size_t limit) { return engine_() % limit; }
  std::vector<float> floats(size_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(engine_);
    return values;
  }

 private:
  std::mt19937_64 engine_;
};

inline Json sgd(double rate, double momentum = 0) {
  return Json::object(
      {{"type", "sgd"}, {"lr", rate}, {"l2", 0.0}, {"momentum", momentum}, {"nesterov", false}});
}

inline Json adam() {
  return Json::parse(
      R"({"type": "adam", "lr": 0.01, "betas": [0.9, 0.999], "eps": 1e-8, "l2": 0})");
}

inline Json table_settings(const std::string& name, size_t dim, const Json& optimizer) {
  return Json::object({{"name", name},
                       {"dim", dim},
                       {"optimizer", optimizer},
                       {"initializer", Json::parse(R"({"type": "normal", "mean": 0, "std": 1})")}});
}

// Settings of a table "t" whose rows take about 200 bytes, as floats or compactly.
inline Json table_of_200_bytes(bool compact) {
  if (!compact) return table_settings("t", 16, adam());
  return table_settings("t", 46, adam().with("type", "rowwise_adam")).with("rows", "fp16");
}

inline bool has_device() {
  size_t count = 0;
  error_of([&] { count = device_count(); });
  return count > 0;
}

inline std::shared_ptr<Device> new_device() { return open_device(0, Precision::fp32); }

// Runs a suite once for each instruction-set level that this CPU has.
class AtEachLevel : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { use_level(GetParam()); }
  void TearDown() override { use_level(supported_levels().back()); }
};

#define RUN_AT_EACH_LEVEL(suite)                                                 \
  INSTANTIATE_TEST_SUITE_P(Levels, suite, testing::ValuesIn(supported_levels()), \
                           [](const auto& level) { return level.param; })

}  // namespace embertide
