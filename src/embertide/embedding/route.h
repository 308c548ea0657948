#pragma once

#include "embertide/embedding/held_gradients.h"
#include "embertide/embedding/host_placement.h"

namespace embertide {

// What the processes tell each other with a batch's gradients.
struct Verdict {
  double loss = 0;
  bool refused = false;
};

// The way from the ids that a process asks for to the store that owns their rows, and back. With a
// local store it has no length. With a sharded one, each call that names the others is collective.
// All but ask() need the store's lock.
class Route {
 public:
  // Called with a matrix for each of the served fields, and with where those are.
  template <typename T>
  using Owner = FunctionRef<void(std::span<const MatrixView<T>>, Placement&)>;
  // Processes that are not in the same one have a fault in their program.
  enum class Call : uint8_t { lookup, gradients, prefetch };

  static std::unique_ptr<Route> of(Store& store);
  virtual ~Route() = default;

  // Borrows the fields. If `counted`, admission will see how often each id occurs. Returns whether
  // served() is known already.
  virtual bool ask(std::span<const FieldIds> fields, bool counted) = 0;
  // Sends the keys to the others, and returns each process's `tag`.
  virtual std::vector<uint64_t> send_keys(uint64_t tag) = 0;
  // The same, but it throws unless the others are in the same call.
  void send_keys_of(Call call, Access access);
  // What this process's store is asked for.
  virtual std::span<const FieldIds> served() const = 0;

  // Fills a matrix for each asked field, from the rows that the owners gather here and in the
  // others.
  virtual void fetch(std::span<const Matrix> outputs, Placement& placement, Owner<float> owner) = 0;
  // Takes those matrices' gradients to the owners, and adds every process's verdict to `all`. The
  // others cannot tell what a sum came from, so a sender refuses gradients beyond its share of
  // `max_gradient`.
  virtual void send_back(std::span<const ConstMatrix> gradients, Placement& placement, Verdict own,
                         Verdict& all, Owner<const float> owner) = 0;

  // Where this process's own gradients wait, given where the owner's do.
  virtual HeldGradients& outbox(HeldGradients& owned) = 0;
  // Moves some tables' gradients from there to their owners among the others, times `factor`.
  virtual void deliver(std::span<Table* const> tables, float factor, HeldGradients& owned) = 0;
};

}  // namespace embertide
