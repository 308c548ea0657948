#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>

#include "embertide/embedding/device_lookup.h"
#include "embertide/embedding/pending_gradients.h"

namespace embertide {

// How one table takes part in a step.
struct TableStep {
  Table* table = nullptr;
  double rate = 1;                     // multiplies the learning rate
  std::optional<Optimizer> optimizer;  // in place of its own, and with the same state
};

// A store's tables for a caller who runs the training loop. Each call checks its arguments before
// it changes anything, and takes the store's lock, so any threads may call at once.
class EagerTables {
 public:
  explicit EagerTables(std::shared_ptr<Store> store) : store_(std::move(store)) {}
  virtual ~EagerTables() = default;

  Store& store() { return *store_; }
  const std::shared_ptr<Store>& shared_store() const { return store_; }

  // The fields may be of any tables. Each has a matrix with one row for each bag.
  virtual void lookup(std::span<const FieldIds> fields, Access access,
                      std::span<const Matrix> outputs);
  virtual void add_gradients(std::span<const FieldIds> fields,
                             std::span<const ConstMatrix> gradients);
  // The same with matrices in the memory of the store's device, and in order with the work on
  // another library's `stream`. The rows of one call must fit the budgets together.
  virtual void lookup_on_device(std::span<const FieldIds> fields, Access access,
                                std::span<const Matrix> outputs, uintptr_t stream);
  void add_gradients_on_device(std::span<const FieldIds> fields,
                               std::span<const ConstMatrix> gradients, uintptr_t stream);
  // In a sharded store, sends the added gradients, times `factor`, to their keys' owners.
  virtual void share_gradients(std::span<Table* const> /*tables*/, float /*factor*/) {}
  // Shows the sums of a table's added gradients, whose values `visit` may change.
  void visit_gradients(Table& table,
                       FunctionRef<void(std::span<const KeyPart>, std::span<float>)> visit);
  virtual void drop_gradients(Table& table);
  // Applies the added gradients, of all tables or of some. If it throws, no row has changed, and
  // those gradients are dropped unless the disk was at fault.
  void step();
  void step(std::span<const TableStep> steps);

  // Sets weights, and optimizer state only if `rows` is wide enough to hold it after them. Of a
  // repeated key's rows, the last counts.
  virtual void assign(Table& table, std::span<const Key> keys, ConstMatrix rows);
  // Removes the rows and their pending gradients. Unknown keys are ignored.
  virtual void remove(Table& table, std::span<const Key> keys);
  // Starts to fetch the rows of coming ids. It never changes a result.
  virtual void prefetch(std::span<const FieldIds> fields);
  // Copies the rows of those `keys` that have one, moves those keys to the front, and returns their
  // count. `output` is as wide as the weights, or as those and the optimizer state.
  size_t read_present(Table& table, std::span<Key> keys, Matrix output);

 protected:
  using Pending = std::map<uint16_t, PendingGradients>;  // by table number

  static PendingGradients& pending_in(Pending& pending, Table& table);
  static void check_shape(const char* what, ConstMatrix matrix, const FieldIds& ids);
  static void check_rows(const Table& table, size_t count, ConstMatrix rows);
  void add_to(Pending& pending, std::span<const FieldIds> fields,
              std::span<const ConstMatrix> gradients);
  // Needs the store's lock.
  void on_device(uintptr_t stream, FunctionRef<void(DeviceLookup&)> work);

 private:
  // A call's fields of one table, and their matrices.
  template <typename T>
  struct Group {
    std::vector<FieldIds> fields;
    std::vector<MatrixView<T>> matrices;

    Table& table() const { return *fields[0].table; }
  };

  template <typename T>
  static std::vector<Group<T>> by_table(const char* what, std::span<const FieldIds> fields,
                                        std::span<const MatrixView<T>> matrices);
  // Calls `visit` with 0 to `tables` - 1, and with the threads that it may use for that one.
  void each_table(size_t tables, size_t ids, FunctionRef<void(size_t, ThreadPool&)> visit);
  void lookup_together(std::span<const Group<float>> groups, Access access);
  void lookup_in_slices(const Group<float>& group, Access access);
  // Prepares lookup_ with one bounded slice of the ids at a time, and calls `visit` with each
  // slice's bags.
  void each_slice(const FieldIds& ids, FunctionRef<void(size_t, size_t)> visit);
  size_t slice_ids(Table& table);
  PendingGradients& pending(Table& table) { return pending_in(pending_, table); }

  std::shared_ptr<Store> store_;
  std::unique_ptr<DeviceLookup> device_lookup_;
  PackedLookup lookup_;
  std::vector<PackedLookup> spare_lookups_;
  Buffer<uint32_t> slice_offsets_;
  Pending pending_;
};

}  // namespace embertide
