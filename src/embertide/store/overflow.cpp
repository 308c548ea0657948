#include "embertide/store/overflow.h"

#include "embertide/base/error.h"

namespace embertide {

void refuse_overflow(std::span<const KeyPart> parts, std::span<const Update> updates,
                     ThreadPool& threads, DeviceTier* device, Side gradients) {
  std::vector<KeyPart> halves;
  for (const KeyPart& part : parts) {
    if (part.table->settings().layout.half()) halves.push_back(part);
  }
  if (halves.empty()) return;
  std::vector<size_t> faults(halves.size());
  if (device != nullptr) {
    faults = device->find_overflow(halves, updates, gradients);
  } else {
    threads.for_items(key_count(halves)).run(halves.size(), [&](size_t i) {
      faults[i] = kernels().sparse.find_overflow(updates[halves[i].table->number()],
                                                 halves[i].updates({0, false}));
    });
  }
  for (size_t i = 0; i < halves.size(); ++i) {
    if (faults[i] == halves[i].keys.size()) continue;
    invalid("the row of key ", static_cast<int64_t>(halves[i].keys[faults[i]]), " in table ",
            in_quotes(halves[i].table->name()), " would overflow fp16, which ends at 65504; the ",
            "step was refused whole, and no row changed; try a lower learning rate or fp32 rows");
  }
}

}  // namespace embertide
