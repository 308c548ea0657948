#pragma once

#include <map>

#include "embertide/embedding/pending_gradients.h"

namespace embertide {

// Gradients of any tables that wait for a step. A table's stay on the store's device as long as all
// have come from there, and the host has not asked for them. Their bits are the same on either
// side.
class HeldGradients {
 public:
  explicit HeldGradients(Store& store);

  // Wherever they are.
  PendingGradients& of(Table& table) {
    return tables_.try_emplace(table.number(), table).first->second;
  }
  PendingGradients& on_host(Table& table);

  void add(std::span<const FieldIds> fields, std::span<const ConstMatrix> gradients,
           Side side = Side::host);
  void add(std::span<const KeyPart> summed, Side side);
  // The device if these tables' are all there, and there are some.
  Side side(std::span<Table* const> tables);
  // On that side or on the host, in the order of the tables' numbers. Valid until they change.
  std::vector<KeyPart> parts(std::span<Table* const> tables, Side wanted);
  void clear(std::span<Table* const> tables);

 private:
  void add_on_host(std::span<const FieldIds> fields, std::span<const ConstMatrix> gradients);
  void add_on_device(std::span<const FieldIds> fields, std::span<const ConstMatrix> gradients);
  void bring_to_host(std::span<Table* const> tables);

  ThreadPool& threads_;
  std::unique_ptr<DeviceSummer> device_;
  std::map<uint16_t, PendingGradients> tables_;  // by number
};

}  // namespace embertide
