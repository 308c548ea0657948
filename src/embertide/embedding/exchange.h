#pragma once

#include <array>
#include <span>
#include <vector>

#include "embertide/embedding/field_ids.h"
#include "embertide/store/store.h"

namespace embertide {

// The journey of one batch's distinct keys to the processes that own them, of their rows back, and
// of their gradients there. Each leg is one all-to-all, whatever the number of tables.
//
// The asking side calls route(). The collective calls follow, in their order here. Between them the
// owning side serves fields(), whose rows and gradients are those of served().
class Exchange {
 public:
  // What a process tells all others along with its gradients.
  using Note = std::array<double, 2>;

  // Sets each key's slot to the place of its first value in rows(). If `counted`, keys that await
  // admission are sent as often as they occur. It needs neither the store's lock nor the others.
  void route(std::span<const KeyPart> parts, size_t ranks, bool counted);

  // Returns each process's `tag`.
  std::vector<uint64_t> send_keys(Store& store, uint64_t tag);
  // What the processes have asked of this one, in order of rank.
  std::span<const FieldIds> fields() const { return fields_; }
  // A matrix for each of those fields. One of further sightings has no data.
  std::span<const Matrix> served() const { return served_; }
  std::vector<ConstMatrix> served_gradients() const { return {served_.begin(), served_.end()}; }

  void send_rows(Communicator& communicator);
  std::span<const float> rows() const { return asked_.values; }

  // Sends the routed parts' gradients, times `factor`, and returns each process's `note`.
  std::vector<Note> send_gradients(Communicator& communicator, std::span<const KeyPart> parts,
                                   float factor, const Note& note);

 private:
  // A parcel of keys is runs, each after a word that describes it. A parcel of values is room for a
  // note, and then the rows of those runs.
  struct Side {
    Buffer<Key> keys;
    std::vector<int64_t> key_bytes;
    Buffer<float> values;
    std::vector<int64_t> value_bytes;
  };

  void read_parcels(Store& store);

  Side asked_;
  Side owned_;
  Buffer<uint32_t> sightings_;
  std::vector<FieldIds> fields_;
  std::vector<Matrix> served_;
};

}  // namespace embertide
