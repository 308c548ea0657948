#pragma once

#include "embertide/embedding/route.h"

namespace embertide {

// Resolves a lookup's keys in this store, and fills a matrix for each of its fields.
void serve(Store& store, PackedLookup& keys, Access access, std::span<const Matrix> outputs,
           Placement& placement);

// The first half of a step, for one batch's fields. It can be prepared while the store trains on
// another batch. The other calls need the store's lock, and are collective if it is sharded.
class Lookup {
 public:
  void prepare(Store& store, std::span<const FieldIds> fields, bool counted);
  // For a sharded store. Returns each process's `tag`.
  std::vector<uint64_t> send_keys(uint64_t tag);
  // The rows stay pinned for the step's second half.
  void gather(Access access, std::span<const Matrix> outputs, Placement& placement);

  Route& route() { return *route_; }
  // Those that this process's store resolves.
  PackedLookup& keys() { return keys_; }

 private:
  Store* store_ = nullptr;
  std::unique_ptr<Route> route_;
  PackedLookup keys_;
};

}  // namespace embertide
