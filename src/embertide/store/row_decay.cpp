#include "embertide/store/row_decay.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "embertide/base/error.h"
#include "embertide/compute/scalar_math.h"

namespace embertide {
namespace {

constexpr uint64_t merge_every = 256;
constexpr uint64_t pieces_in_an_age = 32;
// A row that has lost this much is zeros, long before its values could be denormal.
constexpr float all_lost = 30;

ET_INLINE float kept_after(float lost) { return lost < all_lost ? portable_exp(-lost) : 0; }

}  // namespace

RowDecay::RowDecay(const Json& saved) {
  for (const Json& piece : saved.items()) {
    const std::vector<Json> pair = piece.items();
    if (pair.size() != 2 || !(pair[1].number() >= 0 && pair[1].number() <= all_lost))
      invalid("a table's decay cannot have the piece ", piece.dump());
    if (knots_.empty()) knots_.push_back({0, 0, 0});
    extend(pair[0].integer(knots_.back().step + 1, max_steps), pair[1].number());
  }
}

Json RowDecay::json() const {
  std::vector<Json> pieces;
  for (size_t i = 1; i < knots_.size(); ++i)
    pieces.push_back(Json::array({knots_[i].step, knots_[i].slope}));
  return Json::array(pieces);
}

// Every knot is made here, so the saved steps and slopes give the same bits again.
void RowDecay::extend(uint64_t step, double slope) {
  const Knot last = knots_.back();
  knots_.push_back({step, last.lost + slope * static_cast<double>(step - last.step), slope});
}

void RowDecay::add(uint64_t step, float share) {
  if (!(share > 0)) return;
  if (knots_.empty()) knots_.push_back({0, 0, 0});
  const uint64_t before = knots_.back().step;
  const double slope = share < 1 ? -std::log1p(-double{share}) : all_lost;
  if (before + 1 < step) extend(step - 1, 0);
  if (knots_.back().slope == slope) knots_.pop_back();
  extend(step, slope);
  if (step / merge_every != before / merge_every) merge_old_pieces();
}

void RowDecay::merge_old_pieces() {
  const std::vector<Knot> old = std::exchange(knots_, {{0, 0, 0}});
  for (size_t first = 0, last = 1; last < old.size(); first = last++) {
    const auto length = [&](size_t end) { return old[end].step - old[first].step; };
    while (last + 1 < old.size() &&
           length(last + 1) * pieces_in_an_age <= old.back().step - old[last + 1].step) {
      ++last;
    }
    const double mean = (old[last].lost - old[first].lost) / static_cast<double>(length(last));
    extend(old[last].step, last == first + 1 ? old[last].slope : std::min<double>(mean, all_lost));
  }
}

float RowDecay::lost_since(uint64_t step) const {
  const Knot* last = &knots_.back();
  if (step >= last->step) return 0;
  // The first knot after the step. No piece is shorter than a step, so it is among these.
  size_t count = std::min<uint64_t>(last->step - step, knots_.size() - 1);
  const Knot* next = last + 1 - count;
  if (next[-1].step == step) count = 1;
  for (; count > 1; count -= count / 2) next += next[count / 2 - 1].step <= step ? count / 2 : 0;
  return static_cast<float>(last->lost - next->lost +
                            next->slope * static_cast<double>(next->step - step));
}

float RowDecay::kept_since(uint64_t step) const {
  return begun() ? kept_after(lost_since(step)) : 1;
}

void RowDecay::find_kept(const RowHeader* headers, std::span<const Slot> slots, float* kept) const {
  const size_t count = slots.size();
  if (!begun()) {
    std::fill_n(kept, count, 1.0F);
    return;
  }
  constexpr size_t ahead = 32;
  for (size_t i = 0; i < count; ++i) {
    if (i + ahead < count) __builtin_prefetch(headers + slots[i + ahead]);
    kept[i] = lost_since(slots[i] != 0 ? headers[slots[i]].step : max_steps);
  }
  ET_SIMD
  for (size_t i = 0; i < count; ++i) kept[i] = kept_after(kept[i]);
}

}  // namespace embertide
