#include "embertide/base/buffer.h"
#include "support/helpers.h"

namespace embertide {
namespace {

TEST(Buffer, KeepsValuesAndAlignmentAsItGrows) {
  Buffer<uint32_t> buffer;
  for (uint32_t i = 0; i < 3'000'000; ++i) buffer.push_back(i);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % 64, 0U);
  size_t wrong = 0;
  for (uint32_t i = 0; i < buffer.size(); ++i) wrong += buffer[i] != i ? 1U : 0U;
  EXPECT_EQ(wrong, 0U);
}

TEST(Json, ErrorsNameTheMember) {
  const Json value = Json::parse(R"({"dim": -3, "pool": "max"})");
  EXPECT_ERROR(value["dim"].integer(1, 8), "dim must be a whole number from 1 to 8, not -3");
  EXPECT_ERROR(value["pool"].choice({"sum", "mean"}), "pool must be one of sum, mean");
  EXPECT_ERROR(value["name"], "'name' is missing");
}

TEST(Json, RefusesDeepNesting) {
  EXPECT_ERROR(Json::parse(std::string(1'000'000, '[')), "nested more than 64");
}

}  // namespace
}  // namespace embertide
