#include "embertide/store/key_part.h"

#include <atomic>
#include <vector>

namespace embertide {

void fill_and_link(std::span<const KeyPart> parts, ThreadPool& threads,
                   FunctionRef<void(size_t)> fill, FunctionRef<void(size_t)> link, LoopSite site) {
  std::vector<size_t> first_of_shard(parts.size());
  std::vector<std::atomic<size_t>> unfilled(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    first_of_shard[i] = i > 0 && parts[i].shares_shard ? first_of_shard[i - 1] : i;
    ++unfilled[first_of_shard[i]];
  }
  const auto task = [&](size_t part) {
    fill(part);
    const size_t first = first_of_shard[part];
    if (--unfilled[first] > 0) return;
    for (size_t i = first; i < parts.size() && first_of_shard[i] == first; ++i) link(i);
  };
  threads.for_items(key_count(parts)).run(parts.size(), task, site);
}

}  // namespace embertide
