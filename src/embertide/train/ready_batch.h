#pragma once

#include "embertide/data/batch.h"
#include "embertide/embedding/lookup.h"
#include "embertide/nn/plan.h"
#include "embertide/train/device_batch.h"
#include "embertide/train/known_ids.h"

namespace embertide {

// Where a model's plan is. Frozen fields have their own, so that neither gather waits for the
// other.
struct Placements {
  explicit Placements(Store& store)
      : trained(Placement::of(store, store.device() != nullptr ? Side::device : Side::host)),
        frozen(Placement::of(store, trained->side())) {}

  std::unique_ptr<Placement> trained;
  std::unique_ptr<Placement> frozen;
};

// A batch with all the work done that does not touch a row or a weight.
class ReadyBatch {
 public:
  void prepare(const Model& model);

  // The rest needs the store's lock. This is for a sharded one, and returns each process's `tag`.
  std::vector<uint64_t> send_keys(uint64_t tag);
  // Tells the store of its keys, unless it has already.
  void hint(Store& store);
  // Resolves the keys, sizes the plan and fills its inputs. `access` is for the trained fields,
  // whose slots stay pinned. `device` is null for a plan on the host.
  void fill_inputs(const Model& model, Plan& plan, Access access, Placements& placements,
                   DeviceBatch* device);
  // Counts the ids that fill_inputs() has resolved in this process.
  void count_known(KnownIds& known);

  Batch batch;
  // In the batch over all processes: how many rows there are, and where these start.
  size_t all_rows = 0;
  size_t first_row = 0;
  Lookup trained;

 private:
  Lookup frozen_;  // the fields of tables that only serve their rows
  BatchFields fields_;
  bool any_frozen_ = false;
  bool hinted_ = false;
};

}  // namespace embertide
