#pragma once

#include <string>

#include "embertide/data/source.h"
#include "embertide/data/transformer.h"

namespace embertide {

// The rows of a chunk that cannot be used.
struct LostRows {
  // Takes what Source::skipped() does, from `rows` on.
  using Skip = std::function<void(size_t rows, const std::string& message)>;

  size_t bad_rows = 0;
  BadRow first_bad;
  std::string damage;

  static LostRows of(const Chunk& chunk);
  // Names the place of each fault, and throws unless there is a `skip` to tell.
  void report(const SplitInfo& info, size_t rows_before, size_t good_rows, const Skip& skip) const;
};

// A chunk, decoded.
struct Piece {
  size_t split = 0;
  Batch batch;                    // the good rows
  std::unique_ptr<Chunk> lender;  // if the batch borrows keys
  LostRows lost;
  bool last = false;  // an empty piece ends each split
  Place place;
  uint64_t spelled_to = 0;  // the SpellingKeeper that was told of its ids, if any

  void reset(size_t new_split);
  void fill(std::unique_ptr<Chunk> chunk, const TextRules& rules, Transformer& transformer,
            const SpellingShare& spelling);
  // Without spare capacity, or borrowed keys.
  Piece copy() const;
};

}  // namespace embertide
