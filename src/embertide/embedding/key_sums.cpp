#include "embertide/embedding/key_sums.h"

#include <numeric>

namespace embertide {
namespace {

void add_in_order(std::span<const float* const> terms, std::span<float> sum) {
  std::ranges::fill(sum, 0.0F);
  for (const float* term : terms) {
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += term[i];
  }
}

void add_as_tree(std::span<const float* const> terms, std::span<float> sum) {
  if (terms.size() <= run_terms) return add_in_order(terms, sum);
  std::vector<float> level(ceil_div(terms.size(), run_terms) * sum.size());
  std::vector<const float*> runs;
  for (size_t first = 0; first < terms.size(); first += run_terms) {
    const std::span<float> run = std::span(level).subspan(runs.size() * sum.size(), sum.size());
    add_in_order(terms.subspan(first, std::min<size_t>(run_terms, terms.size() - first)), run);
    runs.push_back(run.data());
  }
  add_as_tree(runs, sum);
}

}  // namespace

void KeySums::HotRuns::clear() {
  places.clear();
  keys.clear();
  terms.clear();
  on_host.clear();
}

void KeySums::HotRuns::add(const KeyPart& part, uint32_t place, uint16_t count) {
  places.push_back(place);
  keys.push_back(part.keys[place]);
  terms.push_back(count);
}

size_t KeySums::start(PackedLookup& lookup, Side side) {
  side_ = side;
  terms_.clear();
  terms_.resize(lookup.ids());
  runs_.resize(lookup.parts().size());
  size_t total = 0;
  for (const KeyPart& part : lookup.parts()) total += part.keys.size() * part.table->dim();
  return total;
}

void KeySums::point_at(PackedLookup& lookup, std::span<float> values) {
  values_ = values;
  for (float* next = values.data(); KeyPart& part : lookup.parts()) {
    part.gradients = std::exchange(next, next + part.keys.size() * part.table->dim());
    part.checked = false;
  }
}

void KeySums::sum(PackedLookup& lookup, std::span<const ConstMatrix> gradients,
                  ThreadPool& threads) {
  const size_t total = start(lookup, Side::host);
  host_.clear();
  // With room for the next batch, which may have a few more keys.
  if (total > host_.capacity()) host_.reserve(total + total / 8);
  point_at(lookup, {host_.extend(total), total});
  const size_t parts = lookup.parts().size();
  // Neighbouring fields share pages of the gradients, and pairs of lines.
  const size_t grain = std::clamp<size_t>(parts / (8 * threads.threads()), 1, 4);
  threads.for_items(lookup.ids()).run_ranges(parts, grain, [&](size_t begin, size_t end) {
    for (size_t turn = begin; turn < end; ++turn)
      sum_part(lookup, lookup.schedule()[turn], gradients);
  });
}

void KeySums::sum_part(PackedLookup& lookup, size_t index, std::span<const ConstMatrix> gradients) {
  KeyPart& part = lookup.parts()[index];
  const size_t dim = part.table->dim();
  const std::span<float> sums = part.gradient_span();
  uint16_t* filled = terms_.data() + lookup.first_key(index);
  std::ranges::fill(sums, 0.0F);
  std::fill_n(filled, part.keys.size(), 0);
  HotRuns& runs = runs_[index];
  runs.clear();
  const auto end_run = [&](uint32_t place) {
    const std::span<float> sum = sums.subspan(place * dim, dim);
    runs.add(part, place, std::exchange(filled[place], 0));
    runs.on_host.insert(runs.on_host.end(), sum.begin(), sum.end());
    std::ranges::fill(sum, 0.0F);
  };
  lookup.each_scatter(index, gradients, [&](GradientScatter job) {
    job.filled = filled;
    for (size_t entry = 0; (entry = kernels().sparse.scatter(job, entry)) < job.count;)
      end_run(job.unique[entry] - job.first_key);
  });
  thread_local std::vector<const float*> terms;
  runs.each_key([&](uint32_t place, std::span<const uint32_t> full) {
    end_run(place);
    terms.clear();
    for (const uint32_t run : full) terms.push_back(&runs.on_host[run * dim]);
    terms.push_back(&runs.on_host[runs.on_host.size() - dim]);
    add_as_tree(terms, sums.subspan(place * dim, dim));
  });
  runs.sums = runs.on_host.data();
  part.checked = kernels().dense.within(sums.data(), sums.size(), max_gradient);
}

void KeySums::HotRuns::each_key(FunctionRef<void(uint32_t, std::span<const uint32_t>)> visit) {
  order.resize(places.size());
  std::iota(order.begin(), order.end(), 0U);
  std::ranges::sort(order, {}, [this](uint32_t run) { return uint64_t{places[run]} << 32 | run; });
  for (size_t first = 0, last = 0; first < order.size(); first = last) {
    const uint32_t place = places[order[first]];
    while (last < order.size() && places[order[last]] == place) ++last;
    visit(place, std::span(order).subspan(first, last - first));
  }
}

void KeySums::carry(PackedLookup& lookup, FieldGradients& into) const {
  for (size_t i = 0; i < runs_.size(); ++i) {
    const KeyPart& part = lookup.parts()[i];
    const HotRuns& runs = runs_[i];
    const std::span terms(terms_.data() + lookup.first_key(i), part.keys.size());
    into.add({.table = part.table, .keys = part.keys, .terms = terms},
             packed_matrix(part.gradients, part.keys.size(), part.table->dim()));
    if (runs.keys.empty()) continue;
    into.add({.table = part.table, .keys = runs.keys, .terms = runs.terms},
             packed_matrix(runs.sums, runs.keys.size(), part.table->dim()));
  }
}

void KeySums::forget_terms(PackedLookup& lookup) {
  for (size_t i = 0; i < runs_.size(); ++i) {
    std::fill_n(terms_.data() + lookup.first_key(i), lookup.parts()[i].keys.size(), 1);
    lookup.parts()[i].checked = false;
    runs_[i].clear();
  }
}

}  // namespace embertide
