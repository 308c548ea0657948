#include "embertide/embedding/pending_gradients.h"

#include <algorithm>
#include <unordered_set>

namespace embertide {

size_t PendingGradients::summed_keys() { return any_ ? key_count(sums_.lookup.parts()) : 0; }

void PendingGradients::add(std::span<const FieldIds> fields, std::span<const ConstMatrix> gradients,
                           ThreadPool& threads) {
  if (queued_ids_ + id_count(fields) >= summed_keys()) {
    fold({fields.begin(), fields.end()}, {gradients.begin(), gradients.end()}, threads);
    return;
  }
  for (size_t i = 0; i < fields.size(); ++i) enqueue(fields[i], gradients[i]);
}

void PendingGradients::enqueue(const FieldIds& ids, ConstMatrix gradients) {
  if (ids.keys.empty()) return;
  Queued copy{.pooling = ids.pooling};
  copy.keys.append(ids.keys);
  copy.offsets.append(ids.offsets);
  copy.weights.append(ids.weights);
  for (size_t bag = 0; bag < gradients.rows; ++bag) {
    copy.gradients.append({gradients.row(bag), gradients.cols});
  }
  queue_.push_back(std::move(copy));
  queued_ids_ += ids.keys.size();
}

// Sums the old sums, the queue and the given fields, in that order.
void PendingGradients::fold(std::vector<FieldIds> fields, std::vector<ConstMatrix> gradients,
                            ThreadPool& threads) {
  std::ptrdiff_t earlier = 0;
  const auto insert = [&](const FieldIds& ids, const float* values) {
    fields.insert(fields.begin() + earlier, ids);
    gradients.insert(gradients.begin() + earlier, packed_matrix(values, ids.bags(), table_.dim()));
    ++earlier;
  };
  for (const KeyPart& part : any_ ? sums_.lookup.parts() : std::span<KeyPart>()) {
    insert({.table = &table_, .keys = part.keys}, part.gradients);
  }
  for (const Queued& queued : queue_) {
    insert({&table_, queued.keys, queued.offsets, queued.weights, queued.pooling},
           queued.gradients.data());
  }
  Sums& target = any_ ? spare_ : sums_;
  target.lookup.prepare(fields, threads);
  target.lookup.sum_gradients(gradients, target.values, threads);
  if (any_) std::swap(sums_, spare_);
  any_ = true;
  queue_.clear();
  queued_ids_ = 0;
}

std::span<KeyPart> PendingGradients::parts(ThreadPool& threads) {
  if (!any_) return {};
  if (!queue_.empty()) fold({}, {}, threads);
  return sums_.lookup.parts();
}

std::span<float> PendingGradients::values(ThreadPool& threads) {
  for (KeyPart& part : parts(threads)) part.checked = false;
  return parts(threads).empty() ? std::span<float>() : sums_.values;
}

void PendingGradients::drop(std::span<const Key> keys, ThreadPool& threads) {
  if (!any_) return;
  const std::unordered_set<Key> dropped(keys.begin(), keys.end());
  const size_t dim = table_.dim();
  Buffer<Key> kept;
  Buffer<float> values;
  for (const KeyPart& part : parts(threads)) {
    for (size_t i = 0; i < part.keys.size(); ++i) {
      if (dropped.contains(part.keys[i])) continue;
      kept.push_back(part.keys[i]);
      values.append({part.gradients + i * dim, dim});
    }
  }
  clear();
  fold({{.table = &table_, .keys = kept}}, {packed_matrix(values.data(), kept.size(), dim)},
       threads);
}

void PendingGradients::clear() {
  // Buffers of an ordinary batch's size are kept for the next step.
  constexpr size_t most_kept_ids = size_t{1} << 19;
  for (Sums* sums : {&sums_, &spare_}) {
    if (sums->lookup.ids() > most_kept_ids) *sums = {};
  }
  any_ = false;
  queue_.clear();
  queued_ids_ = 0;
}

}  // namespace embertide
