#include "embertide/base/bulk_reader.h"

#include <cstring>

#include "embertide/base/hash.h"
#include "support/faulty_files.h"
#include "support/helpers.h"

namespace embertide {
namespace {

class BulkReading : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    for (size_t i = 0; i < content.size(); ++i)
      content.bytes()[i] = static_cast<std::byte>(mix64(i));
    file->write(0, {content.bytes(), content.size()});
  }

  // Reads the pieces, each given by the gap before it and its size.
  ReadCounts read(const std::vector<std::pair<size_t, size_t>>& pieces) {
    std::vector<std::byte> out(content.size());
    std::vector<ReadRequest> requests;
    for (size_t at = 0; const auto& [gap, size] : pieces) {
      if (at + gap + size > out.size()) break;
      requests.push_back({file.get(), at + gap, {&out[at + gap], size}});
      at += gap + size;
    }
    const ReadCounts counts = reader.read(requests);
    for (const ReadRequest& request : requests) {
      EXPECT_EQ(
          std::memcmp(request.out.data(), content.bytes() + request.offset, request.out.size()), 0)
          << request.offset;
    }
    return counts;
  }

  TempFolder temp;
  Memory content{size_t{8} << 20};
  std::unique_ptr<File> file = local_file_system().create(temp / "file", Caching::direct);
  BulkReader reader{64, GetParam(), ReadRing::Users::this_thread};
};

INSTANTIATE_TEST_SUITE_P(WithAndWithoutRing, BulkReading, testing::Bool());

TEST_P(BulkReading, GivesEveryRequestItsBytes) {
  Random random(5);
  for (const size_t widest : {100U, 20'000U, 60'000U}) {
    std::vector<std::pair<size_t, size_t>> pieces(3000);
    for (auto& [gap, size] : pieces) {
      gap = random.below(widest);
      size = 1 + random.below(random.below(100) == 0 ? 50'000 : 500);
    }
    read(pieces);
  }
}

TEST_P(BulkReading, ReadsThroughShortGapsOnly) {
  EXPECT_EQ(read({{0, 200}, {BulkReader::longest_gap, 200}, {0, 200}}).reads, 1U);
  EXPECT_EQ(read({{0, 200}, {BulkReader::longest_gap + 1, 200}}).reads, 2U);
}

}  // namespace
}  // namespace embertide
