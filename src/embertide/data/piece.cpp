#include "embertide/data/piece.h"

namespace embertide {

LostRows LostRows::of(const Chunk& chunk) {
  return {chunk.bad_rows.size(), chunk.bad_rows.empty() ? BadRow() : chunk.bad_rows[0],
          chunk.damage};
}

void LostRows::report(const SplitInfo& info, size_t rows_before, size_t good_rows,
                      const Skip& skip) const {
  const auto tell = [&](const BadRow& bad, size_t rows) {
    const size_t row = rows_before + bad.row;
    const std::string message =
        cat(info.name, ", ", info.unit, " ", row + 1,
            bad.column.empty() ? "" : cat(", column ", in_quotes(bad.column)), ": ", bad.cause);
    if (!skip) invalid(message);
    skip(rows, message);
  };
  if (bad_rows > 0) tell(first_bad, bad_rows);
  if (!damage.empty()) tell({good_rows + bad_rows, "", damage}, 0);
}

void Piece::reset(size_t new_split) {
  split = new_split;
  batch.reset(batch.layout);
  lost = {};
  last = false;
  place.clear();
}

void Piece::fill(std::unique_ptr<Chunk> chunk, const TextRules& rules, Transformer& transformer,
                 const SpellingShare& spelling) {
  const std::shared_ptr<SpellingKeeper> keeper = spelling.keeper.lock();
  spelled_to = keeper ? keeper->id() : 0;
  lost = LostRows::of(*chunk);
  place = std::move(chunk->place);
  if (chunk->columns.array.release == nullptr) return;
  Faults faults(static_cast<size_t>(chunk->columns.array.length));
  transformer.run(chunk->columns, rules, batch, faults);
  if (keeper) transformer.spell(spelling, *keeper);
  if (!faults.any()) {
    const auto borrows = [](const IdColumn& column) { return column.borrowed != nullptr; };
    if (std::ranges::any_of(batch.ids, borrows)) lender = std::move(chunk);
    return;
  }

  // Up to the first row that could not be parsed, both kinds of place agree.
  if (lost.bad_rows == 0 || faults.first().row < lost.first_bad.row)
    lost.first_bad = faults.first();
  std::vector<uint32_t> good;
  for (uint32_t row = 0; row < batch.rows; ++row) {
    if (!faults.has(row)) good.push_back(row);
  }
  lost.bad_rows += batch.rows - good.size();
  const Batch all = std::exchange(batch, {});
  batch.reset(all.layout);
  batch.append(all, good);
}

Piece Piece::copy() const {
  Piece result = {split, {}, nullptr, lost, last, place, spelled_to};
  result.batch.reset(batch.layout);
  result.batch.append(batch, 0, batch.rows);
  return result;
}

}  // namespace embertide
