#pragma once

#include <string>

#include "embertide/data/source.h"
#include "embertide/data/transformer.h"

namespace embertide {

// A chunk, decoded.
struct Piece {
  size_t split = 0;
  Batch batch;                    // the good rows
  std::unique_ptr<Chunk> lender;  // if the batch borrows keys
  size_t bad_rows = 0;
  BadRow first_bad;
  std::string damage;
  bool last = false;  // an empty piece ends each split

  void reset(size_t new_split);
  void fill(std::unique_ptr<Chunk> chunk, const TextRules& rules, Transformer& transformer);
  // Without spare capacity, or borrowed keys.
  Piece copy() const;
};

}  // namespace embertide
