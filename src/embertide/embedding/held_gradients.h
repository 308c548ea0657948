#pragma once

#include <map>

#include "embertide/embedding/pending_gradients.h"

namespace embertide {

// Gradients of any tables that wait on the host for a step.
class HeldGradients {
 public:
  explicit HeldGradients(ThreadPool& threads) : threads_(threads) {}

  PendingGradients& of(Table& table) {
    return tables_.try_emplace(table.number(), table).first->second;
  }
  void add(std::span<const FieldIds> fields, std::span<const ConstMatrix> gradients);
  void add(std::span<const KeyPart> summed);
  // In the order of the tables' numbers. Valid until their gradients change.
  std::vector<KeyPart> parts(std::span<Table* const> tables);
  void clear(std::span<Table* const> tables);

 private:
  ThreadPool& threads_;
  std::map<uint16_t, PendingGradients> tables_;  // by number
};

}  // namespace embertide
