#include <numeric>
#include <random>

#include "embertide/data/parsers/crc32c.h"
#include "support/helpers.h"
#include "support/parser_checks.h"

namespace embertide {
namespace {

using namespace std::string_literals;

std::string field(char number, const std::string& content) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(content.size())} +
         content;
}

std::string entry(const std::string& name, const std::string& value) {
  return field(1, field(1, name) + field(2, value));
}

std::string integers(const std::string& varints) { return field(3, field(1, varints)); }

// The keys of one column, for each good record.
std::vector<std::vector<Key>> bags_of(const std::vector<std::string>& messages,
                                      size_t bad_rows = 0) {
  std::string file;
  for (const std::string& message : messages) file += framed(message);
  TableBuilder table(std::vector<std::string>{"a"});
  parse_records(file, table);
  EXPECT_EQ(table.bad_rows().size(), bad_rows);
  ArrowData batch;
  table.finish(batch);
  Faults faults(table.row());
  IdColumn ids;
  read_ids({Column::of_batch(batch, 0), table.row(), {}, "", faults}, false, nullptr, ids);
  std::vector<std::vector<Key>> bags;
  bags.reserve(table.row());
  for (size_t row = 0; row < table.row(); ++row)
    bags.emplace_back(ids.bag(row).begin(), ids.bag(row).end());
  return bags;
}

TEST(Crc32c, MatchesTheCheckValueAndBothFormsAgree) {
  EXPECT_EQ(crc32c("123456789"), 0xe3069283U);
  std::string text;
  for (size_t size = 0; size < 900; ++size, text += static_cast<char>(mix64(size))) {
    EXPECT_EQ(crc32c(text), portable_crc32c(text));
  }
}

TEST(Example, EveryLegalEncodingIsRead) {
  const std::string unknown = "\x28\x05";
  const std::vector<std::string> messages = {
      field(1, entry("a", field(3, "\x08\x01\x08\x02"))),                     // not packed
      field(1, field(1, field(2, integers("\x03")) + field(1, "a"))),         // the name last
      field(1, entry("a", integers("\x09")) + entry("a", integers("\x04"))),  // twice
      field(1, unknown + entry("a", unknown + integers("\xac\x02"))),
      field(1, entry("b", "")) + field(1, entry("a", integers("\x05"))),  // in two parts
      "",
      field(1, entry("a", field(2, "\x0d\0\0\xc0\x40"s))),  // the float 6
      field(2, entry("a", field(1, integers("\x07")) + field(1, integers("\x08"))))};
  EXPECT_EQ(bags_of(messages),
            (std::vector<std::vector<Key>>{{1, 2}, {3}, {4}, {300}, {5}, {}, {6}, {7, 8}}));
}

TEST(Example, SingleIdsOfAnyLengthMixWithListsAndGaps) {
  Random random(1);
  std::vector<std::string> messages;
  std::vector<std::vector<Key>> wanted;
  for (size_t row = 0; row < 2000; ++row) {
    std::string varints;
    wanted.emplace_back(random.below(5) == 0 ? random.below(4) : 1);
    for (Key& key : wanted.back()) {
      uint64_t rest = key = mix64(random.below(SIZE_MAX)) >> random.below(64);
      for (; rest >= 0x80; rest >>= 7) varints += static_cast<char>(rest | 0x80);
      varints += static_cast<char>(rest);
    }
    const std::string replaced = row % 9 == 0 ? entry("a", integers("\x01")) : "";
    messages.push_back(field(1, replaced + entry("a", integers(varints))));
    if (row % 50 == 0) messages.push_back(field(1, entry("a", integers("\x01")) + "\x0a\x7f"));
  }
  EXPECT_EQ(bags_of(messages, 40), wanted);
}

TEST(Example, ABadRecordLeavesNothingBehind) {
  const std::string good = field(1, entry("a", integers("\x01")));
  const std::string cut_short = field(1, entry("a", integers("\x02\x03\x80")));
  const std::string bad_later = field(1, entry("a", field(1, field(1, "text"))) + "\x0a\x7f");
  EXPECT_EQ(bags_of({cut_short, good, bad_later, good, "not a message"}, 3),
            (std::vector<std::vector<Key>>{{1}, {1}}));
}

// Small words pass for counts and lengths, so most of these are records.
TEST(Packed, SurvivesSeededWords) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the cases must repeat
  for (int round = 0; round < 300; ++round) {
    std::vector<uint32_t> words(random() % 60);
    for (uint32_t& word : words)
      word = static_cast<uint32_t>(random() % (random() % 20 == 0 ? ~0U : 4));
    const std::string_view bytes(reinterpret_cast<const char*>(words.data()), 4 * words.size());
    check_packed(bytes.substr(0, bytes.size() - std::min<size_t>(bytes.size(), random() % 4)));

    std::string record(4, '\0');
    record[0] = static_cast<char>(std::min<size_t>(bytes.size(), 16 + 4 * (random() % 4)));
    record += bytes.substr(0, static_cast<size_t>(record[0]));
    record += static_cast<char>(std::accumulate(record.begin() + 4, record.end(), 0));
    check_packed(record + record);
  }
}

TEST(Parsers, SurviveSeededDamage) {
  const std::string example = field(1, entry("a", integers("\x01\xac\x02")) +
                                           entry("f", field(2, field(1, "\0\0\xc0\x40"s)))) +
                              field(2, entry("s", field(1, field(1, field(1, "2024-03-01|7")))));
  const std::string rows = R"({"rows":[{"a":-1,"b":["\u00fc"]},{"a":2.5e3,"c":NaN},{"b":null}]})";
  const std::string lists = R"({"rows":{"a":[18446744073709551615,null]},"shared":{"b":[true]}})";
  ASSERT_TRUE(check_request(rows) && check_request(lists));
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the cases must repeat
  for (const std::string& sample :
       {example, framed(example) + framed(example), "1 qid:2 3:0.5 # c\n0 0:7:1e3\n"s,
        "2024-03-01T09:30:00.5+01:00"s, "(1.234,5 \u20ac)"s, rows, lists}) {
    for (int attempt = 0; attempt < 2000; ++attempt) {
      std::string bytes = sample;
      for (size_t edits = random() % 4; edits > 0; --edits) {
        const char letter =
            random() % 2 == 0 ? sample[random() % sample.size()] : static_cast<char>(random());
        bytes.replace(random() % (bytes.size() + 1), random() % 3, random() % 3, letter);
      }
      ASSERT_NO_THROW(check_records(bytes)) << in_quotes(bytes);
      ASSERT_NO_THROW(check_text(bytes)) << in_quotes(bytes);
    }
  }
}

}  // namespace
}  // namespace embertide
