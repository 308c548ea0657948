#pragma once

#include <memory>
#include <optional>
#include <span>

#include "embertide/embedding/sparse_step.h"
#include "embertide/embedding/table_groups.h"

namespace embertide {

// How one table takes part in a step.
struct TableStep {
  Table* table = nullptr;
  double rate = 1;                     // multiplies the learning rate
  std::optional<Optimizer> optimizer;  // in place of its own, and with the same state
};

// A store's tables for a caller who runs the training loop. Each call checks its arguments before
// it changes anything, and takes the store's lock, so any threads may call at once.
//
// With a sharded store, lookups, prefetches, steps and share_gradients are collective. The other
// calls concern this process's keys alone.
class EagerTables {
 public:
  // If given, the matrices are in the memory of the store's device, and are used in order with the
  // work on this stream of another library. The rows of one call must then fit the budgets
  // together.
  using OnStream = std::optional<uintptr_t>;

  explicit EagerTables(std::shared_ptr<Store> store)
      : store_(std::move(store)), route_(Route::of(*store_)), step_(*store_) {}

  Store& store() { return *store_; }
  const std::shared_ptr<Store>& shared_store() const { return store_; }

  // The fields may be of any tables. Each has a matrix with one row for each bag.
  void lookup(std::span<const FieldIds> fields, Access access, std::span<const Matrix> outputs,
              OnStream stream = {});
  void add_gradients(std::span<const FieldIds> fields, std::span<const ConstMatrix> gradients,
                     OnStream stream = {});
  // Sends the added gradients, times `factor`, to their keys' owners. A step does that too.
  void share_gradients(std::span<Table* const> tables, float factor);
  // Shows the sums of a table's added gradients on the host. With `change`, `visit` may change
  // them.
  void visit_gradients(Table& table, bool change,
                       FunctionRef<void(std::span<const KeyPart>, std::span<float>)> visit);
  // How many such sums there are, if they are on the device.
  std::optional<size_t> sums_on_device(Table& table);
  // Copies those to a matrix there, or replaces them with one.
  void read_gradients(Table& table, Matrix sums, uintptr_t stream);
  void write_gradients(Table& table, ConstMatrix sums, uintptr_t stream);
  void drop_gradients(Table& table);
  // Applies the added gradients, of all tables or of some. If it throws, no row has changed, and
  // those gradients are dropped unless the disk was at fault.
  void step();
  void step(std::span<const TableStep> steps);

  // Sets weights, and optimizer state only if `rows` is wide enough to hold it after them. Of a
  // repeated key's rows, the last counts.
  void assign(Table& table, std::span<const Key> keys, ConstMatrix rows);
  // Removes the rows and their pending gradients. Unknown keys are ignored.
  void remove(Table& table, std::span<const Key> keys);
  // Starts to fetch the rows of coming ids. It never changes a result.
  void prefetch(std::span<const FieldIds> fields);
  // Copies the rows of those `keys` that have one, moves those keys to the front, and returns their
  // count. `output` is as wide as the weights, or as those and the optimizer state.
  size_t read_present(Table& table, std::span<Key> keys, Matrix output);
  // The steps since each key's row was last trained, or -1 if it has none.
  void read_ages(Table& table, std::span<const Key> keys, std::span<int64_t> ages);
  // Readies an empty table for rows that were copied when a store had taken `steps`. If this one
  // has taken fewer it skips ahead, for which all tables whose rows expire must be empty.
  void prepare_ages(Table& table, uint64_t steps);
  // After that, and before the next step. Unknown keys are ignored.
  void write_ages(Table& table, std::span<const Key> keys, std::span<const int64_t> ages);

 private:
  using Group = TableGroup<float>;

  void placed(OnStream stream, FunctionRef<void(Placement&)> work);
  void serve_in_groups(std::span<const Group> groups, Access access);
  void serve_together(std::span<const Group> groups, Access access, Placement& placement);
  Matrix device_sums(Table& table, bool change, ConstMatrix like);
  void serve_in_slices(const Group& group, Access access);
  void assign_owned(Table& table, std::span<const Key> keys, ConstMatrix rows);
  // Prepares lookup_ with one bounded slice of the ids at a time, and calls `visit` with each
  // slice's bags.
  void each_slice(const FieldIds& ids, FunctionRef<void(size_t, size_t)> visit);
  size_t slice_ids(Table& table);
  HeldGradients& outbox() { return route_->outbox(step_.held()); }

  std::shared_ptr<Store> store_;
  std::unique_ptr<Route> route_;
  SparseStep step_;
  std::unique_ptr<Placement> device_;
  PackedLookup lookup_;
  std::vector<PackedLookup> spare_lookups_;
  Buffer<uint32_t> slice_offsets_;
};

}  // namespace embertide
