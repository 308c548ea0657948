#include "embertide/embedding/pending_gradients.h"

#include <algorithm>
#include <unordered_set>

namespace embertide {

size_t PendingGradients::summed_keys() { return any_ ? key_count(sums_.lookup.parts()) : 0; }

void PendingGradients::add(const FieldGradients& given, ThreadPool& threads) {
  if (queued_ids_ + id_count(given.fields) >= summed_keys()) return fold(given, threads);
  for (size_t i = 0; i < given.fields.size(); ++i) enqueue(given.fields[i], given.matrices[i]);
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

// The terms are the old sums, the queue and the given fields, in that order.
DeviceSummer::Job PendingGradients::start_adding(const FieldGradients& given, ThreadPool& threads) {
  adding_.fields.clear();
  adding_.matrices.clear();
  if (any_) sums_.values.carry(sums_.lookup, adding_);
  for (const Queued& queued : queue_) {
    const FieldIds ids = {&table_, queued.keys, queued.offsets, queued.weights, queued.pooling};
    adding_.add(ids, packed_matrix(queued.gradients.data(), ids.bags(), table_.dim()));
  }
  for (size_t i = 0; i < given.fields.size(); ++i) adding_.add(given.fields[i], given.matrices[i]);
  Sums& target = any_ ? spare_ : sums_;
  target.lookup.prepare(adding_.fields, threads);
  return {&target.lookup, &target.values, adding_.matrices};
}

void PendingGradients::end_adding() {
  if (any_) std::swap(sums_, spare_);
  any_ = true;
  queue_.clear();
  queued_ids_ = 0;
}

void PendingGradients::fold(const FieldGradients& given, ThreadPool& threads) {
  const auto [lookup, sums, gradients] = start_adding(given, threads);
  sums->sum(*lookup, gradients, threads);
  end_adding();
}

std::span<KeyPart> PendingGradients::parts(ThreadPool& threads) {
  if (!any_) return {};
  if (!queue_.empty()) fold({}, threads);
  return sums_.lookup.parts();
}

std::span<float> PendingGradients::values(bool change, ThreadPool& threads) {
  if (parts(threads).empty()) return {};
  if (change) sums_.values.forget_terms(sums_.lookup);
  return sums_.values.values();
}

void PendingGradients::drop(std::span<const Key> keys, ThreadPool& threads) {
  if (parts(threads).empty()) return;
  const std::unordered_set<Key> dropped(keys.begin(), keys.end());
  const size_t dim = table_.dim();
  FieldGradients old;
  sums_.values.carry(sums_.lookup, old);
  Buffer<Key> kept;
  Buffer<uint16_t> terms;
  Buffer<float> values;
  for (size_t field = 0; field < old.fields.size(); ++field) {
    const FieldIds& ids = old.fields[field];
    for (size_t i = 0; i < ids.keys.size(); ++i) {
      if (dropped.contains(ids.keys[i])) continue;
      kept.push_back(ids.keys[i]);
      terms.push_back(ids.terms[i]);
      values.append({old.matrices[field].row(i), dim});
    }
  }
  clear();
  fold({{{.table = &table_, .keys = kept, .terms = terms}},
        {packed_matrix(values.data(), kept.size(), dim)}},
       threads);
}

void PendingGradients::clear() {
  // Buffers of an ordinary batch's size are kept for the next step. So are all that a device has
  // used, since its batches are larger, and it must stop to free them.
  constexpr size_t most_kept_ids = size_t{1} << 19;
  for (Sums* sums : {&sums_, &spare_}) {
    if (sums->lookup.ids() > most_kept_ids && sums->values.side() == Side::host) *sums = {};
  }
  any_ = false;
  queue_.clear();
  queued_ids_ = 0;
}

}  // namespace embertide
