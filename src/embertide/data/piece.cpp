#include "embertide/data/piece.h"

namespace embertide {

void Piece::reset(size_t new_split) {
  split = new_split;
  batch.reset(batch.layout);
  bad_rows = 0;
  damage.clear();
  last = false;
}

void Piece::fill(std::unique_ptr<Chunk> chunk, const TextRules& rules, Transformer& transformer) {
  damage = chunk->damage;
  bad_rows = chunk->bad_rows.size();
  if (bad_rows > 0) first_bad = chunk->bad_rows.front();
  if (chunk->columns.array.release == nullptr) return;
  Faults faults(static_cast<size_t>(chunk->columns.array.length));
  transformer.run(chunk->columns, rules, batch, faults);
  if (!faults.any()) {
    const auto borrows = [](const IdColumn& column) { return column.borrowed != nullptr; };
    if (std::ranges::any_of(batch.ids, borrows)) lender = std::move(chunk);
    return;
  }

  // Up to the first row that could not be parsed, both kinds of place agree.
  if (bad_rows == 0 || faults.first().row < first_bad.row) first_bad = faults.first();
  std::vector<uint32_t> good;
  for (uint32_t row = 0; row < batch.rows; ++row) {
    if (!faults.has(row)) good.push_back(row);
  }
  bad_rows += batch.rows - good.size();
  const Batch all = std::exchange(batch, {});
  batch.reset(all.layout);
  batch.append(all, good);
}

Piece Piece::copy() const {
  Piece result = {split, {}, nullptr, bad_rows, first_bad, damage, last};
  result.batch.reset(batch.layout);
  result.batch.append(batch, 0, batch.rows);
  return result;
}

}  // namespace embertide
