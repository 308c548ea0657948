#include "embertide/data/groups.h"

#include <bit>

#include "embertide/base/error.h"
#include "embertide/base/hash.h"

namespace embertide {

std::vector<int64_t> group_equal(std::span<const uint64_t> values, std::span<int64_t> groups) {
  if (values.size() != groups.size() || values.size() >= UINT32_MAX) {
    invalid("cannot group ", values.size(), " values into ", groups.size(), " places");
  }
  std::vector<uint32_t> seen(std::bit_ceil(2 * values.size()));  // each a first place, plus 1
  std::vector<int64_t> firsts;
  for (uint32_t i = 0; i < values.size(); ++i) {
    size_t at = mix64(values[i]) & (seen.size() - 1);
    while (seen[at] != 0 && values[seen[at] - 1] != values[i]) at = (at + 1) & (seen.size() - 1);
    if (seen[at] == 0) {
      seen[at] = i + 1;
      groups[i] = std::ssize(firsts);
      firsts.push_back(i);
    }
    groups[i] = groups[seen[at] - 1];
  }
  return firsts;
}

}  // namespace embertide
