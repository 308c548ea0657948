#include "embertide/store/memory/eviction.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>

namespace embertide {
namespace {

TEST(Eviction, FindsTheOnlyUnpinnedRowsWhicheverLanesTheyAreIn) {
  for (const size_t count : {1U, 7U, 64U}) {
    ThreadPool threads(count);
    RowPool pool(1);
    std::vector<Slot> slots(5000);
    pool.allocate(slots.size(), slots.data(), threads);
    std::vector<Slot> unpinned;
    for (const Slot slot : slots) {
      const bool free = slot / 40 == 50 || slot == 1 || slot == 5000;
      pool.header(slot) = {.used = 1, .uses = slot % 4 & 3U, .pinned = !free};
      if (free) unpinned.push_back(slot);
    }
    Eviction eviction(pool, threads);
    eviction.admit(std::span(slots).subspan(1900, 110), false, 0);
    std::vector<Slot> victims = eviction.choose(unpinned.size());
    std::ranges::sort(victims);
    EXPECT_EQ(victims, unpinned);
  }
}

TEST(UpdateMark, DoesWhatTheHeadersOwnMethodsDo) {
  using Words = std::array<uint64_t, 2>;
  for (uint64_t flags = 0; flags < 256; ++flags) {
    for (const bool use : {false, true}) {
      auto marked = std::bit_cast<RowHeader>(Words{11, flags << 56 | mix64(flags) >> 8});
      RowHeader noted = marked;
      UpdateMark(max_steps - flags, use).put_on(marked);
      noted.note_change(max_steps - flags);
      if (use) noted.note_use();
      ASSERT_EQ(std::bit_cast<Words>(marked), std::bit_cast<Words>(noted));
    }
  }
}

}  // namespace
}  // namespace embertide
