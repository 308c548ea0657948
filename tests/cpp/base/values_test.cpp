#include "embertide/base/buffer.h"
#include "embertide/base/recycler.h"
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

TEST(Memory, BlocksSideBySideGrowAndEndByThemselves) {
  const std::vector<size_t> sizes = {100'000, 0, 3'000'001, 40, 70'000, 500'000};
  std::vector<Memory> blocks = Memory::side_by_side(sizes);
  for (size_t i = 0; i < sizes.size(); ++i) {
    ASSERT_GE(blocks[i].size(), sizes[i]);
    std::fill_n(blocks[i].bytes(), blocks[i].size(), static_cast<std::byte>(i));
  }
  blocks[2].grow(9'000'000, sizes[2]);
  blocks[4] = Memory();
  for (const size_t i : {0U, 2U, 3U, 5U}) {
    const std::span bytes(blocks[i].bytes(), sizes[i]);
    EXPECT_EQ(std::ranges::count(bytes, static_cast<std::byte>(i)), std::ssize(bytes));
  }
}

TEST(Recycler, KeepsAFewAndMayEndBeforeItsLoans) {
  std::shared_ptr<int> last;
  {
    const Recycler<int> numbers(1);
    std::array loans = {numbers.lend(), numbers.lend()};
    for (int value = 1; std::shared_ptr<int>& loan : loans) *std::exchange(loan, nullptr) = value++;
    last = numbers.lend();
    EXPECT_EQ(*numbers.lend(), 0);
  }
  EXPECT_EQ(*last, 1);
}

TEST(Json, ErrorsNameTheMember) {
  const Json value = Json::parse(R"({"dim": -3, "pool": "max"})");
  EXPECT_ERROR(value["dim"].integer(1, 8), "dim must be a whole number from 1 to 8, not -3");
  EXPECT_ERROR(value["pool"].choice({"sum", "mean"}), "pool must be one of sum, mean");
  EXPECT_ERROR(value["name"], "'name' is missing");
}

TEST(Json, RefusesDeepNesting) {
  EXPECT_ERROR(Json::parse(std::string(1'000'000, '[')), "nested more than 64");
  const auto nested = [](size_t depth, const std::string& inside) {
    return std::string(depth, '[') + inside + std::string(depth, ']');
  };
  for (const char* inside : {"1", R"("[{")", R"("\"[")"}) {
    EXPECT_EQ(Json::parse(nested(64, inside)).dump(), nested(64, inside));
  }
  for (const char* inside : {"{}", R"("]]",[])", R"("\\",[])"}) {
    EXPECT_ERROR(Json::parse(nested(64, inside)), "nested more than 64");
  }
  EXPECT_EQ(Json::parse(nested(63, "[],{},[]")).dump(), nested(63, "[],{},[]"));
}

TEST(Messages, CutLongTextBetweenCharacters) {
  const std::string start(78, 'a');
  EXPECT_EQ(in_quotes(start + "\u00e9"), "'" + start + "\u00e9'");
  EXPECT_EQ(in_quotes(start + "\u00e9b"), "'" + start + "\u00e9...'");
  EXPECT_EQ(in_quotes(start + "\u20ac"), "'" + start + "...'");
}

}  // namespace
}  // namespace embertide
