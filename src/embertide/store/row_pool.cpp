#include "embertide/store/row_pool.h"

#include "embertide/base/error.h"

namespace embertide {

RowPool::RowPool(size_t width) : width_(width) {
  values_.assign(width, 0);
  headers_.push_back({});
}

void RowPool::allocate(size_t count, Slot* slots) {
  size_t done = 0;
  for (; done < count && first_free_ != no_row; ++done) {
    slots[done] = first_free_;
    first_free_ = static_cast<Slot>(headers_[first_free_].key);
  }
  const size_t first = headers_.size();
  const size_t total = first + count - done;
  if (total > UINT32_MAX) invalid("at most ", UINT32_MAX - 1, " rows of one size fit in memory");
  values_.resize(total * width_);
  headers_.resize(total);
  for (size_t slot = first; slot < total; ++slot) {
    headers_[slot] = {};
    slots[done++] = static_cast<Slot>(slot);
  }
}

void RowPool::release(Slot slot) {
  headers_[slot] = {.key = first_free_};
  first_free_ = slot;
}

}  // namespace embertide
