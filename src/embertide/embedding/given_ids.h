#pragma once

#include <optional>

#include "embertide/embedding/field_ids.h"

namespace embertide {

// One field's ids as a caller gives them, checked and put into the engine's form.
class GivenIds {
 public:
  // The spans are borrowed. Each of n bags has an offset, and a last one follows.
  GivenIds(std::span<const Key> keys, std::optional<std::span<const int64_t>> offsets,
           std::optional<std::span<const float>> weights, Pooling pooling);

  // The first key that is not below `bound`, if there is one.
  std::optional<Key> first_beyond(uint64_t bound) const;
  // Leaves this key out of every bag. Where it stood alone, an empty bag remains.
  void omit(Key padding);

  FieldIds of(Table& table) const { return {&table, keys_, offsets_, weights_, pooling_}; }

 private:
  std::span<const Key> keys_;
  Buffer<uint32_t> offsets_;
  std::span<const float> weights_;
  Pooling pooling_;
  Buffer<Key> kept_keys_;
  Buffer<float> kept_weights_;
};

}  // namespace embertide
