#pragma once

#include <span>
#include <vector>

#include "embertide/embedding/distinct_keys.h"

namespace embertide {

// The ids of many fields as distinct keys, and the host's loops from those to bags.
//
// Only prepare may run without the store's lock. The fields' offsets must outlive the other calls.
class PackedLookup {
 public:
  void prepare(std::span<const FieldIds> fields, ThreadPool& threads);

  size_t ids() const { return keys_.ids(); }
  std::span<KeyPart> parts() { return keys_.parts(); }
  // The resolved slot of one id of a field.
  Slot slot(size_t field, size_t id) const { return keys_.slots()[key_numbers(field)[id]]; }
  // What decay has left of its row.
  float kept(size_t field, size_t id) const {
    return fields_[field].table->decays() ? keys_.kept()[key_numbers(field)[id]] : 1;
  }

  // Writes one row for each bag of field i to outputs[i]. With `values`, a key's slot is the place
  // of its row among those. Here and below, a field whose matrix has no data is passed over.
  void gather(std::span<const Matrix> outputs, ThreadPool& threads,
              const float* values = nullptr) const;

  // The same on the calling thread, for the bags of each field from `first` on that fill `output`.
  struct Bags {
    size_t first = 0;
    Matrix output;
  };
  void gather_block(FunctionRef<Bags(size_t field)> bags_of) const;

  // For doing the same elsewhere, and for the way back. A part's keys are numbered on from its
  // first.
  std::span<const uint32_t> schedule() const { return keys_.schedule(); }
  std::span<const FieldIds> fields() const { return fields_; }
  const uint32_t* key_numbers(size_t field) const {
    return keys_.place_keys() + keys_.first_place(field);
  }
  const float* scales(size_t field) const;
  uint32_t first_key(size_t part) const { return keys_.extents()[part].begin; }
  // Gives `visit` the additions that make a part's sums, in their order.
  void each_scatter(size_t part, std::span<const ConstMatrix> gradients,
                    FunctionRef<void(const GradientScatter&)> visit);

 private:
  void describe_bags(size_t field);
  IdRows rows_of(size_t field) const;
  void gather_bags(size_t field, const Bags& bags, const float* values) const;

  std::vector<FieldIds> fields_;
  DistinctKeys keys_;
  Buffer<uint32_t> bags_;  // by place, for fields with offsets
  Buffer<float> scales_;   // by place, for those that are not plain sums
};

}  // namespace embertide
