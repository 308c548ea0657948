#include "embertide/store/memory/row_pool.h"

#include <numeric>

#include "embertide/base/error.h"

namespace embertide {

RowPool::RowPool(size_t width) : width_(width) {
  values_.assign(width, 0);
  headers_.push_back({});
}

void RowPool::keep_homes() {
  if (homes_.empty()) homes_.assign(headers_.size(), Home{});
}

std::span<uint32_t> RowPool::device_places() {
  if (const size_t known = device_places_.size(); known < headers_.size()) {
    std::fill_n(device_places_.extend(headers_.size() - known), headers_.size() - known, 0);
  }
  return device_places_;
}

void RowPool::allocate(size_t count, Slot* slots, ThreadPool& threads) {
  const size_t reused = std::min(count, this->slots() - used_);
  const size_t first = headers_.size();
  const size_t total = first + count - reused;
  if (total > UINT32_MAX) invalid("at most ", UINT32_MAX - 1, " rows of one size fit in memory");
  if (total > populated_) populate(total, threads);
  if (!homes_.empty()) std::fill_n(homes_.extend(total - first), total - first, Home{});
  values_.resize(total * width_);
  headers_.resize(total);
  used_ += count;
  std::copy(free_.end() - reused, free_.end(), slots);
  free_.resize(free_.size() - reused);
  std::iota(slots + reused, slots + count, static_cast<Slot>(first));
}

// Clearing a huge page takes up to milliseconds in a virtual machine, and threads that fill
// neighbouring slots would all wait for the same one. So each thread clears a page. A call that
// would leave most of them idle runs ahead, by at most what a few more such calls will use.
void RowPool::populate(size_t total, ThreadPool& threads) {
  constexpr size_t page_values = huge_page / sizeof(float);
  constexpr size_t page_headers = huge_page / sizeof(RowHeader);
  const size_t first = headers_.size();
  const auto pages_of = [this](size_t count) { return ceil_div(count * width_, page_values); };
  const size_t old_pages = pages_of(populated_);
  const size_t wave = 2 * pages_of(total - first) <= threads.threads() ? threads.threads() : 1;
  const size_t pages = old_pages + round_up(pages_of(total) - old_pages, wave);
  const size_t ahead = std::min(16 * (total - first), headroom_ / slot_bytes());
  const size_t end = std::min(pages * page_values / width_, total + ahead);
  populated_ = first;  // growth may lose the rest
  values_.reserve(end * width_);
  headers_.reserve(end);

  const size_t new_pages = pages_of(end) - old_pages;
  const size_t header_pages = ceil_div(end, page_headers) - first / page_headers;
  ThreadPool& helpers = threads.for_items(new_pages > 0 ? SIZE_MAX : (end - first) / 16);
  helpers.run(new_pages + header_pages, [&](size_t task) {
    if (task < new_pages) {
      values_.data()[(old_pages + task) * page_values] = 0;
      return;
    }
    const size_t start = (first / page_headers + task - new_pages) * page_headers;
    std::fill(headers_.data() + std::max(first, start),
              headers_.data() + std::min(end, start + page_headers), RowHeader{});
  });
  populated_ = end;
}

void RowPool::release(Slot slot) {
  free_.push_back(slot);
  headers_[slot] = {};
  if (!homes_.empty()) set_home(slot, nowhere);
  if (slot < device_places_.size()) device_places_[slot] = 0;
  --used_;
}

void RowPool::truncate(size_t count) {
  const auto gone = std::ranges::remove_if(free_, [count](Slot slot) { return slot > count; });
  free_.truncate(free_.size() - gone.size());
  values_.truncate((count + 1) * width_);
  headers_.truncate(count + 1);
  if (!homes_.empty()) homes_.truncate(count + 1);
  populated_ = count + 1;
}

}  // namespace embertide
