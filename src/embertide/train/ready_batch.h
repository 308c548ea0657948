#pragma once

#include "embertide/data/batch.h"
#include "embertide/embedding/lookup.h"
#include "embertide/train/known_ids.h"
#include "embertide/train/model.h"

namespace embertide {

// Of a part that has been resolved.
uint64_t ids_with_rows(const KeyPart& part);

// A batch with all the work done that does not touch a row or a weight.
class ReadyBatch {
 public:
  void prepare(const Model& model);
  const Extents& extents() const { return fields_.extents; }

  // The rest needs the store's lock. This is for a sharded one, and returns each process's `tag`.
  std::vector<uint64_t> send_keys(uint64_t tag);
  // Tells the store of its keys, unless it has already.
  void hint(Store& store);
  // Counts the ids that have been resolved in this process. A sharded store is not told their
  // fields, so there a table's first field gets them all.
  void count_known(const Model& model, KnownIds& known);

  Batch batch;
  // In the batch over all processes: how many samples there are, and where these start.
  size_t all_rows = 0;
  size_t first_row = 0;
  Lookup trained;
  Lookup frozen;  // the fields of tables that only serve their rows

 private:
  BatchFields fields_;
  bool any_frozen_ = false;
  bool hinted_ = false;
};

}  // namespace embertide
