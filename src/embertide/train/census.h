#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "embertide/base/function_ref.h"

namespace embertide {

struct Batch;
class Model;
class ReadyBatch;

// Counts what is missing from batches, and what is new to a model that trains on them.
class Census {
 public:
  // A batch shows no gap in its numbers, so a column is read once more, with this in its gaps.
  static constexpr float mark = 0x1p127F;

  // Marks are looked for in the dense values from `first_marked` on.
  void add(const Batch& batch, size_t first_marked = SIZE_MAX);
  // The same for training, in which `resolve` gives the batch's keys their rows. It needs the
  // store's lock.
  void add(const Model& model, ReadyBatch& ready, FunctionRef<void()> resolve);

  // `rows`; for each sparse feature its `ids` and its `empty` bags; for each value its `marks`; and
  // for each table the `unknown` ids, which got a new row or none. Counting then starts again.
  std::map<std::string, std::vector<uint64_t>> take();

 private:
  uint64_t rows_ = 0;
  std::vector<uint64_t> ids_, empty_, marks_, unknown_;
  std::vector<uint64_t> sizes_;
};

}  // namespace embertide
