#pragma once

#include "embertide/embedding/eager_tables.h"
#include "embertide/embedding/exchange.h"

namespace embertide {

// Eager tables whose store holds one process's share of the keys. Lookups, prefetches, steps and
// share_gradients are collective. The other calls concern this process's keys alone.
class ShardedTables final : public EagerTables {
 public:
  using EagerTables::EagerTables;

  void lookup(std::span<const FieldIds> fields, Access access,
              std::span<const Matrix> outputs) override;
  void lookup_on_device(std::span<const FieldIds> fields, Access access,
                        std::span<const Matrix> outputs, uintptr_t stream) override;
  // They wait here until they are shared, which a step does too.
  void add_gradients(std::span<const FieldIds> fields,
                     std::span<const ConstMatrix> gradients) override;
  void share_gradients(std::span<Table* const> tables, float factor) override;
  void drop_gradients(Table& table) override;
  void assign(Table& table, std::span<const Key> keys, ConstMatrix rows) override;
  void remove(Table& table, std::span<const Key> keys) override;
  void prefetch(std::span<const FieldIds> fields) override;

 private:
  enum class Call : uint8_t { lookup, gradients, prefetch };

  Communicator& communicator() { return *store().communicator(); }
  void ask(std::span<const FieldIds> fields, Access access, std::span<const Matrix> outputs);
  // Throws unless all processes are in the same call.
  void send_keys(std::span<const KeyPart> parts, Call call, Access access);

  ForkAwareMutex mutex_;  // taken before the store's
  PackedLookup asked_;
  Exchange exchange_;
  Pending unshared_;
};

// Of the class that suits the store.
std::shared_ptr<EagerTables> eager_tables(std::shared_ptr<Store> store);

}  // namespace embertide
