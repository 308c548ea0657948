#pragma once

#include <map>
#include <memory>
#include <span>

#include "embertide/embedding/pending_gradients.h"

namespace embertide {

// A store's tables for a caller who runs the training loop. Each call checks its arguments before
// it changes anything, and takes the store's lock, so any threads may call at once.
class EagerTables {
 public:
  explicit EagerTables(std::shared_ptr<Store> store) : store_(std::move(store)) {}

  Store& store() { return *store_; }
  const std::shared_ptr<Store>& shared_store() const { return store_; }

  // `output` has one row for each bag.
  void lookup(const FieldIds& ids, Access access, Matrix output);
  void add_gradients(const FieldIds& ids, ConstMatrix gradients);
  // Applies the added gradients. If it throws, no row has changed, and the gradients are dropped
  // unless the disk was at fault.
  void step();
  // Sets weights and keeps optimizer state. Of a repeated key's rows, the last counts.
  void assign(Table& table, std::span<const Key> keys, ConstMatrix rows);
  // Removes the rows and their pending gradients. Unknown keys are ignored.
  void remove(Table& table, std::span<const Key> keys);
  // Starts to fetch the rows of coming ids from disk. It never changes a result.
  void prefetch(std::span<const FieldIds> fields);
  // Copies the weights of those `keys` that have rows, moves those keys to the front, and returns
  // their count.
  size_t read_present(Table& table, std::span<Key> keys, Matrix output);

 private:
  // Prepares the lookup with one bounded slice of the ids at a time, and calls `visit` with each
  // slice's bags.
  void each_slice(PackedLookup& lookup, const FieldIds& ids,
                  FunctionRef<void(size_t, size_t)> visit);
  size_t slice_ids(Table& table);
  PendingGradients& pending(Table& table);

  std::shared_ptr<Store> store_;
  PackedLookup lookup_;
  Buffer<uint32_t> slice_offsets_;
  std::map<uint16_t, PendingGradients> pending_;  // by table number
};

// Checks a caller's offsets against the number of ids, and narrows them.
Buffer<uint32_t> checked_offsets(std::span<const int64_t> offsets, size_t ids);

}  // namespace embertide
