#pragma once

#include <utility>
#include <vector>

#include "embertide/store/key_part.h"

namespace embertide {

// While it lives, the resolved keys that have no row have the slot of a row like the one that they
// would get, which is in no index. Keys that would first be counted keep `no_row`.
class Previews {
 public:
  Previews() = default;
  Previews(const Previews&) = delete;
  Previews& operator=(const Previews&) = delete;
  ~Previews() {
    for (const auto& [pool, slot] : lent_) pool->release(std::exchange(*slot, no_row));
  }

  void fill(std::span<const KeyPart> parts, ThreadPool& threads) {
    for (const KeyPart& part : parts) {
      RowPool& pool = part.table->pool();
      for (size_t i = 0; i < part.keys.size() && part.table->counts == nullptr; ++i) {
        if (part.slots[i] != no_row) continue;
        pool.allocate(1, &part.slots[i], threads);
        lent_.emplace_back(&pool, &part.slots[i]);
        part.table->initialise(part.keys[i], pool.row(part.slots[i]));
      }
    }
  }

 private:
  std::vector<std::pair<RowPool*, Slot*>> lent_;
};

}  // namespace embertide
