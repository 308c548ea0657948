#pragma once

#include "embertide/train/far_reader.h"
#include "embertide/train/model.h"

namespace embertide {

// Shows a model's store the keys of batches far ahead, while enough rows come from disk to repay
// it. It never changes a result.
class LookAhead {
 public:
  explicit LookAhead(const Model& model) : model_(model) {}

  // To be called once for each batch, in order, with the store locked.
  void advance(const Batch& current, FarReader& reader);

 private:
  bool is_worthwhile();

  const Model& model_;
  size_t batches_ = 0;
  size_t patience_ = 0;  // how many more batches may do without the disk
  uint64_t memory_hits_ = 0;
  uint64_t disk_hits_ = 0;
};

}  // namespace embertide
