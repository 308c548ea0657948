#include "embertide/serve/json_scanner.h"

#include <gtest/gtest.h>

#include <bit>
#include <cstdlib>
#include <random>
#include <string>

namespace embertide {
namespace {

void expect_as_strtod(const std::string& text) {
  Buffer<char> texts;
  JsonScanner json(text, texts);
  JsonValue value;
  ASSERT_TRUE(json.take_value(value) && json.finished()) << text;
  ASSERT_EQ(value.bits, std::bit_cast<uint64_t>(std::strtod(text.c_str(), nullptr))) << text;
}

TEST(JsonScanner, RoundsFractionsAsTheCLibraryDoes) {
  for (const char* text : {"0.0", "-0.0", "0.0000000000000000001", "0.9999999999999999999",
                           "18446744073709551616.0", "1844674407370955161.6"}) {
    expect_as_strtod(text);
  }
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): the cases must repeat
  for (int attempt = 0; attempt < 100'000 && !HasFailure(); ++attempt) {
    std::string text = random() % 2 == 0 ? "-" : "";
    text += std::to_string(random() % 3 == 0 ? 0 : random() >> random() % 64) + ".";
    for (size_t i = random() % 21; i < 21; ++i) text += static_cast<char>('0' + random() % 10);
    expect_as_strtod(text);
    // Halfway between two doubles, and just either side.
    const std::string whole = std::to_string(uint64_t{1} << 52 | random() >> 12);
    for (const char* fraction : {".5", ".499", ".501"}) expect_as_strtod(whole + fraction);
  }
}

}  // namespace
}  // namespace embertide
