#include "embertide/data/cells.h"

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "embertide/data/printed_list.h"
#include "embertide/data/times.h"

namespace embertide {
namespace {

TEST(Cells, OnlyCanonicalDecimalsAreIntegers) {
  EXPECT_EQ(key_of_text("0"), 0U);
  EXPECT_EQ(key_of_text("-1"), UINT64_MAX);
  EXPECT_EQ(key_of_text("18446744073709551615"), UINT64_MAX);
  EXPECT_EQ(key_of_text("-9223372036854775808"), uint64_t{1} << 63);
  for (const char* text : {"", "-", "-0", "00", "0123", "+1", " 1", "1.0", "1e3", "--1",
                           "18446744073709551616", "-9223372036854775809"}) {
    EXPECT_EQ(key_of_text(text), hash_text(text)) << text;
  }
}

TEST(Cells, ReadingByValueLeavesCodesAlone) {
  EXPECT_EQ(key_of_value("12.0", DecimalMark::unknown), 12U);
  EXPECT_EQ(key_of_value("1.200", DecimalMark::comma), 1200U);
  EXPECT_EQ(key_of_value("True", DecimalMark::unknown), 1U);
  EXPECT_EQ(key_of_value("NULL", DecimalMark::unknown), std::nullopt);
  for (const char* text : {"007", "61e4", "1.5", "abc", "9007199254740993.0"}) {
    EXPECT_EQ(key_of_value(text, DecimalMark::unknown), hash_text(text)) << text;
  }
}

TEST(Cells, AnExponentWithASignOrAFractionIsANumber) {
  for (const char* text : {"1e+05", "1.0E5"}) {
    EXPECT_EQ(key_of_value(text, DecimalMark::unknown, true), 100'000U) << text;
    EXPECT_EQ(key_of_value(text, DecimalMark::unknown), hash_text(text)) << text;
  }
  EXPECT_EQ(key_of_value("1e5", DecimalMark::unknown, true), hash_text("1e5"));
}

// Under a sanitizer, this also shows that nothing is read beyond the text.
TEST(PrintedLists, AnyTextEnds) {
  constexpr std::string_view signs = "[)({'\"\\ ,bux1.";
  for (uint64_t seed = 0; seed < 20'000; ++seed) {
    std::vector<char> text(seed % 12);
    for (size_t i = 0; i < text.size(); ++i) text[i] = signs[substream(seed, i) % signs.size()];
    PrintedList list({text.data(), text.size()}, seed % 5 < 2 ? " " : ",");
    size_t items = 0;
    while (list.next() != PrintedList::Item::end) ASSERT_LE(++items, text.size());
  }
}

TEST(Numerals, AreFiniteOrMissing) {
  EXPECT_TRUE(std::isnan(number_of_text("N/A").value_or(0)));
  for (const char* text : {"61e43922", "inf", "0x10", "+-1", "1 2", "1,234", "1,23,4", "(-1)", "$",
                           "1.2.3", "e5", "--1"}) {
    EXPECT_FALSE(number_of_text(text)) << text;
  }
}

TEST(Numerals, AsPeopleWriteThem) {
  for (const char* text :
       {" -1234.5\t", "-1.2345e3", "-1,234.50", "-1.234,5", "\u22121\u202f234,5", "(1'234.5)",
        "-$1234.5", "-1234,5 \u20ac", "-123450%", "1234.5-", "\uff0d\uff11234\uff0e5"}) {
    EXPECT_EQ(number_of_text(text), -1234.5) << text;
  }
  EXPECT_EQ(number_of_text("1.234"), 1.234);
  EXPECT_EQ(number_of_text("0,234"), 0.234);
  EXPECT_EQ(number_of_text("1,234", DecimalMark::point), 1234);
  EXPECT_EQ(number_of_text("1,234", DecimalMark::comma), 1.234);
  EXPECT_EQ(number_of_text("1.234", DecimalMark::comma), 1234);
  EXPECT_FALSE(number_of_text("1.5", DecimalMark::comma));
}

TEST(Times, AllFormsOfOneMomentAgree) {
  constexpr int64_t seconds = 1'709'285'400;  // a Friday
  for (const char* text : {"2024-03-01 09:30", "2024/3/1 9:30:00.25", "2024-03-01T09:30:00Z",
                           "2024-02-29T23:00:00-1030", "2024-03-01 09:30:00 UTC"}) {
    EXPECT_EQ(Moment::of_text(text).value_or(Moment{}).seconds, seconds) << text;
  }
  for (const double unit : {1.0, 1e3, 1e6, 1e9}) {
    EXPECT_EQ(Moment::of_number(seconds * unit).value_or(Moment{}).seconds, seconds);
  }
  EXPECT_EQ(Moment{seconds}.hour(), 9);
  EXPECT_EQ(Moment{seconds}.weekday(), 4);
  for (const char* text :
       {"", "2023-02-29", "01/03/2024", "2024-03-01 24:00", "2024-03-01 09:30 PM"}) {
    EXPECT_FALSE(Moment::of_text(text)) << text;
  }
}

TEST(Times, AFormatGivesTheSameMoment) {
  for (const auto& [text, format] : {std::pair("3/1/24 9:30 AM", "%m/%d/%y %X"),
                                     {"1st March 2024, 15:00:00.5 +05:30", "%d %b %Y %X"},
                                     {"Thu Feb 29 11:30PM -1000 2024", "%a %b %d %I:%M%p %z %Y"},
                                     {"202403010930", "%Y%m%d%H%M"}}) {
    EXPECT_EQ(Moment::of_format(text, format).value_or(Moment{}).seconds, 1'709'285'400) << text;
  }
  for (const char* text : {"", "13/1/24", "2/30/24", "3/1/2024", "3/1/24 9", "3/1/24 9:30 x"}) {
    EXPECT_FALSE(Moment::of_format(text, "%m/%d/%y %X")) << text;
  }
}

}  // namespace
}  // namespace embertide
