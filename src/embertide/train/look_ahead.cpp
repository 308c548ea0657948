#include "embertide/train/look_ahead.h"

#include <algorithm>

namespace embertide {
namespace {

// So that no step takes long while the window opens.
constexpr size_t most_batches_a_step = 16;

}  // namespace

bool LookAhead::is_worthwhile() {
  const TierStats& stats = model_.store()->context().disk.stats;
  const uint64_t from_memory = stats.memory_hits - std::exchange(memory_hits_, stats.memory_hits);
  const uint64_t from_disk = stats.disk_hits - std::exchange(disk_hits_, stats.disk_hits);
  if (from_disk * 100 > from_memory) patience_ = FarReader::most_batches;
  if (patience_ == 0) return false;
  --patience_;
  return true;
}

void LookAhead::advance(const Batch& current, FarReader& reader) {
  const size_t done = batches_++;
  if (!is_worthwhile()) return;
  Store& store = *model_.store();
  store.budget().want_look_ahead(FarReader::most_batches * FarReader::bytes(current));
  if (store.budget().look_ahead.allowed < 4 * FarReader::bytes(current)) return;
  // Frozen fields have a lookup of their own.
  const size_t lookups = std::ranges::any_of(model_.fields(), &Field::frozen) ? 2 : 1;
  const auto foresee = [&](const Batch& batch, size_t number) {
    std::vector<ComingKeys> coming;
    for (const Field& field : model_.fields()) {
      coming.push_back({&model_.table(field), batch.ids[field.feature].keys});
    }
    store.residence().foresee(coming, (number - done) * lookups);
  };
  for (size_t shown = 0; shown < most_batches_a_step && reader.show_next(foresee);) ++shown;
}

}  // namespace embertide
