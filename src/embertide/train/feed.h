#pragma once

#include <memory>

#include "embertide/base/prefetcher.h"
#include "embertide/data/batch_reader.h"
#include "embertide/embedding/packed_lookup.h"
#include "embertide/nn/plan.h"
#include "embertide/train/model.h"

namespace embertide {

// A batch with all the work done that does not touch a row or a weight.
struct ReadyBatch {
  Batch batch;
  PackedLookup trained;
  PackedLookup frozen;  // the fields of tables that only serve their rows
  Extents extents;
  Buffer<uint32_t> singles;  // 0, 1, 2...: the offsets that make each id a bag
  bool hinted = false;  // whether the store has been told of its keys

  void prepare(const Model& model);
  // Resolves the keys in a locked store, sizes the plan and fills its inputs. `access` is for the
  // trained fields, whose slots stay pinned.
  void fill_inputs(const Model& model, Plan& plan, Access access);
};

// Reads, shuffles and deduplicates a model's coming batches while it computes on the current one.
class Feed : public Prefetcher<ReadyBatch> {
 public:
  // `schema` is the model's, perhaps with a division or a last sparse feature added.
  Feed(std::shared_ptr<const Model> model, const std::shared_ptr<Source>& source,
       const ReadOrder& order, Schema schema);

  // Tells a locked store which keys the coming batches have. The best time is once the current
  // batch has its rows, so that reads for it never queue behind these.
  void look_ahead(Store& store);
};

}  // namespace embertide
