#include "embertide/train/catalogue.h"

#include <cmath>
#include <numeric>

#include "embertide/base/error.h"
#include "embertide/nn/targets.h"

namespace embertide {
namespace {

using NewTargets = TargetColumns<Matrix>;

// A row's place is a float in the targets.
constexpr size_t most_candidates = size_t{1} << 24;

// Gives the rows of `from` these rising places among the rows of `to`, in its columns from those of
// `before`. The other rows have no ids.
void spread_rows(Batch& from, std::span<const size_t> places, const BatchLayout& before,
                 Batch& to) {
  for (size_t row = 0; row < from.rows; ++row) {
    std::copy_n(from.dense_matrix().row(row), from.layout.dense,
                &to.dense[places[row] * to.layout.dense + before.dense]);
  }
  for (size_t i = 0; i < from.ids.size(); ++i) {
    IdColumn& column = to.ids[before.sparse + i];
    column = std::move(from.ids[i]);
    if (from.rows == to.rows) continue;
    column.ensure_offsets();
    Buffer<uint32_t> offsets(to.rows + 1);
    for (size_t row = 0, taken = 0; row <= to.rows; ++row) {
      offsets[row] = column.offsets[taken];
      taken += taken < from.rows && places[taken] == row ? 1 : 0;
    }
    column.offsets = std::move(offsets);
  }
}

}  // namespace

Catalogue::Catalogue(const std::shared_ptr<Source>& source, const Schema& schema, size_t negatives)
    : negatives_(negatives) {
  const std::atomic<bool> cancelled{false};
  BatchReader reader(source, schema, {.batch_size = 65536});
  items_.reset(schema.layout());
  for (Batch batch; reader.next(batch, cancelled);) items_.append(batch, 0, batch.rows);
  if (items_.rows == 0 || items_.ids.empty() || !items_.ids[0].offsets.empty() ||
      items_.weights.empty())
    invalid("a catalogue needs an id and a count for each item");
  events_ = std::accumulate(items_.weights.begin(), items_.weights.end(), 0.0);
}

BatchLayout Catalogue::layout(const BatchLayout& of_lists) const {
  return {.labels = 1,
          .dense = of_lists.dense + items_.layout.dense + NewTargets::width,
          .sparse = of_lists.sparse + items_.layout.sparse};
}

// In rising order.
std::vector<uint32_t> Catalogue::candidates(const IdColumn& lists, uint64_t draws) const {
  std::vector<uint32_t> chosen;
  for (size_t list = 0; list + 1 < lists.offsets.size(); ++list) {
    const std::span<const Key> items = lists.bag(list);
    if (items.size() < 2 || std::ranges::max(items) >= items_.rows)
      invalid("a list must have two or more items of the catalogue");
    chosen.insert(chosen.end(), items.begin() + 1, items.end());
  }
  for (size_t i = 0; i < std::min(negatives_, items_.rows); ++i) {
    chosen.push_back(
        static_cast<uint32_t>(negatives_ < items_.rows ? substream(draws, i) % items_.rows : i));
  }
  std::ranges::sort(chosen);
  chosen.erase(std::ranges::unique(chosen).begin(), chosen.end());
  if (chosen.size() > most_candidates)
    invalid("a batch has at most ", most_candidates, " candidates");
  return chosen;
}

float Catalogue::offset_of(uint32_t item, size_t answers) const {
  if (negatives_ >= items_.rows) return 0;
  // An item may be an answer without a count, if the counts are of other events.
  const double share = std::max<double>(items_.weights[item], 0.5) / (events_ + 1);
  const double log_missed =
      static_cast<double>(answers) * std::log1p(-share) +
      static_cast<double>(negatives_) * std::log1p(-1 / static_cast<double>(items_.rows));
  return static_cast<float>(-std::log(-std::expm1(log_missed)));
}

void Catalogue::make_batch(Batch& lists, uint64_t draws, size_t rank, size_t ranks,
                           Batch& out) const {
  lists.ids.at(0).ensure_offsets();
  const std::vector<uint32_t> chosen = candidates(lists.ids[0], draws);
  const size_t answers = lists.ids[0].keys.size() - lists.rows;
  Batch own;
  own.reset(lists.layout);
  const size_t first = lists.rows * rank / ranks;
  own.append(lists, first, lists.rows * (rank + 1) / ranks);
  const IdColumn items = std::exchange(own.ids[0], {});

  out.reset(layout(lists.layout));
  out.rows = std::max({chosen.size(), lists.rows, ceil_div(answers, NewTargets::queries_a_row)});
  out.events = items.keys.size() - own.rows;
  out.labels.assign(out.rows, 0);
  out.dense.assign(out.rows * out.layout.dense, 0);
  const NewTargets targets = {
      packed_matrix(out.dense.data(), out.rows, out.layout.dense)
          .col_range(out.layout.dense - NewTargets::width, out.layout.dense)};
  for (size_t row = 0; row < out.rows; ++row) {
    targets.offset(row) = row < chosen.size() ? offset_of(chosen[row], answers) : NewTargets::never;
  }

  IdColumn& history = own.ids[0];
  history.offsets.push_back(0);
  std::vector<size_t> places;
  for (size_t row = 0; row < own.rows; ++row) {
    const std::span<const Key> list = items.bag(row);
    for (size_t i = 1; i < list.size(); ++i) {
      targets.answer(history.keys.size()) =
          static_cast<float>(std::ranges::lower_bound(chosen, list[i]) - chosen.begin());
      history.keys.push_back(items_.ids[0].keys[list[i - 1]]);
    }
    history.offsets.push_back(history.key_count());
    places.push_back((first + row) * out.rows / lists.rows);
  }
  spread_rows(own, places, {}, out);

  own.reset(items_.layout);
  own.append(items_, chosen);
  places.resize(chosen.size());
  std::iota(places.begin(), places.end(), size_t{0});
  spread_rows(own, places, lists.layout, out);
}

}  // namespace embertide
