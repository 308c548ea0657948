#pragma once

#include "embertide/data/batch.h"
#include "embertide/embedding/exchange.h"
#include "embertide/embedding/packed_lookup.h"
#include "embertide/nn/plan.h"
#include "embertide/train/device_batch.h"
#include "embertide/train/known_ids.h"

namespace embertide {

// A batch with all the work done that does not touch a row or a weight.
class ReadyBatch {
 public:
  // The keys of some of its fields.
  struct Keys {
    PackedLookup asked;
    // If the store is sharded: their journey, and the keys that this process was asked for.
    Exchange exchange;
    PackedLookup owned;

    // Those that the store here resolves.
    std::span<KeyPart> local(const Store& store) {
      return (store.communicator() != nullptr ? owned : asked).parts();
    }
    void gather(Store& store, Access access, std::span<const Matrix> outputs, DeviceLookup* device);
  };

  void prepare(const Model& model);

  // The rest needs the store's lock. This is for a sharded one, and returns each process's `tag`.
  std::vector<uint64_t> send_keys(const Model& model, uint64_t tag);
  // Tells the store of its keys, unless it has already.
  void hint(Store& store);
  // Resolves the keys, sizes the plan and fills its inputs. `access` is for the trained fields,
  // whose slots stay pinned. `device` is null for a plan on the host.
  void fill_inputs(const Model& model, Plan& plan, Access access, DeviceBatch* device);
  // Counts the ids that fill_inputs() has resolved in this process.
  void count_known(const Store& store, KnownIds& known);

  Batch batch;
  // In the batch over all processes: how many rows there are, and where these start.
  size_t all_rows = 0;
  size_t first_row = 0;
  Keys trained;

 private:
  Keys frozen_;  // the fields of tables that only serve their rows
  BatchFields fields_;
  bool hinted_ = false;
};

}  // namespace embertide
