#include "embertide/store/memory/row_pool.h"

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
  size_t done = 0;
  for (; done < count && first_free_ != no_row; ++done) {
    slots[done] = first_free_;
    first_free_ = static_cast<Slot>(headers_[first_free_].key);
  }
  const size_t first = headers_.size();
  const size_t total = first + count - done;
  if (total > UINT32_MAX) invalid("at most ", UINT32_MAX - 1, " rows of one size fit in memory");
  values_.resize(total * width_);
  if (!homes_.empty()) std::fill_n(homes_.extend(total - first), total - first, Home{});
  headers_.resize(total);
  used_ += count;
  populate(first * width_, threads);
  for (size_t slot = first; slot < total; ++slot) {
    headers_[slot] = {};
    slots[done++] = static_cast<Slot>(slot);
  }
}

// Clearing a huge page takes up to milliseconds in a virtual machine, and threads that fill
// neighbouring slots would all wait for the same one. Running ahead costs at most 1/128 more
// memory.
void RowPool::populate(size_t old_values, ThreadPool& threads) {
  constexpr size_t page_values = huge_page / sizeof(float);
  const size_t used = ceil_div(values_.size(), page_values);
  if (used <= populated_) return;
  const size_t ahead = std::min(threads.threads() - 1, used / 128);
  const size_t first = populated_;
  populated_ = std::max(used, std::min(used + ahead, values_.capacity() / page_values));
  threads.run(populated_ - first, [&](size_t page) {
    const size_t index = (first + page) * page_values;
    if (index >= old_values) values_.data()[index] = 0;
  });
}

void RowPool::release(Slot slot) {
  headers_[slot] = {.key = first_free_};
  if (!homes_.empty()) set_home(slot, nowhere);
  if (slot < device_places_.size()) device_places_[slot] = 0;
  first_free_ = slot;
  --used_;
}

void RowPool::truncate(size_t count) {
  for (Slot slot = std::exchange(first_free_, no_row); slot != no_row;) {
    const auto next = static_cast<Slot>(headers_[slot].key);
    if (slot <= count) headers_[slot].key = std::exchange(first_free_, slot);
    slot = next;
  }
  values_.truncate((count + 1) * width_);
  headers_.truncate(count + 1);
  if (!homes_.empty()) homes_.truncate(count + 1);
  populated_ = ceil_div(values_.size() * sizeof(float), huge_page);
}

}  // namespace embertide
