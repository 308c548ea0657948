#include "embertide/store/disk/wanted_records.h"

#include <atomic>
#include <bit>

namespace embertide {
namespace {

constexpr size_t page_words = page_records / 64;

uint64_t bit_of(Location location) { return uint64_t{1} << location % 64; }

}  // namespace

void WantedRecords::cover(size_t locations) {
  const size_t known = words_.size();
  const size_t words = round_up(locations, page_records) / 64;
  if (words <= known) return;
  std::fill_n(words_.extend(words - known), words - known, 0);
}

void WantedRecords::add(std::span<const Location> locations) {
  for (const Location location : locations) {
    std::atomic_ref(words_[location / 64]).fetch_or(bit_of(location), std::memory_order_relaxed);
  }
}

bool WantedRecords::take(Location location) {
  if (location / 64 >= words_.size()) return false;
  const std::atomic_ref word(words_[location / 64]);
  if ((word.load(std::memory_order_relaxed) & bit_of(location)) == 0) return false;
  word.fetch_and(~bit_of(location), std::memory_order_relaxed);
  return true;
}

void WantedRecords::take_around(Location location, size_t gap, FunctionRef<void(Location)> visit) {
  if (location / 64 >= words_.size()) return;
  const Location first = location / page_records * page_records;
  const auto link = [&](Location wanted) {
    take(wanted);
    visit(wanted);
    return wanted;
  };
  for (Location last = location, at = location; at < first + page_records && at - last <= gap;) {
    const uint64_t later = words_[at / 64] >> at % 64;
    at += later != 0 ? static_cast<size_t>(std::countr_zero(later)) : 64 - at % 64;
    if (later != 0 && at - last <= gap) last = link(at);
  }
  // Page 0 holds no record, so `at` stays above 0.
  for (Location last = location, at = location; at >= first && last - at <= gap;) {
    const uint64_t earlier = words_[at / 64] << (63 - at % 64);
    at -= earlier != 0 ? static_cast<size_t>(std::countl_zero(earlier)) : at % 64 + 1;
    if (earlier != 0 && last - at <= gap) last = link(at);
  }
}

void WantedRecords::clear_page(size_t page) {
  if (page * page_words < words_.size()) std::fill_n(&words_[page * page_words], page_words, 0);
}

}  // namespace embertide
