#pragma once

#include "embertide/data/transformer.h"
#include "embertide/nn/cpu_plan.h"
#include "embertide/serve/served_model.h"
#include "embertide/train/known_ids.h"

namespace embertide {

// All the scratch space for scoring one block of rows, on the calling thread alone.
class Workspace {
 public:
  // `features` is the structure's schema without its targets. Both must outlive this.
  Workspace(const Structure& structure, const Schema& features);

  // Decodes rows of a request, which has the columns of `features`, and fills the plan's inputs.
  // Throws for a bad value. Its ids are counted in `known`, unless that is null.
  void take(const ServedModel& model, std::span<const RawColumn> columns, size_t begin, size_t end,
            KnownIds* known);
  // The same for rows that are decoded already.
  void take(const ServedModel& model, const Batch& batch, size_t begin, size_t end,
            KnownIds* known);
  // Returns the settled values of an output, which last until the next call.
  Matrix forward(const ServedModel& model, size_t output, uint64_t rows_before);

  const Tensors& tensors() const { return plan_.batch(); }
  const Extents& extents() const { return fields_.extents; }

 private:
  void fill_inputs(const ServedModel& model, KnownIds* known);
  void narrow_shared_fields();
  void pool_rows(const ServedModel& model, size_t index, const std::byte* const* rows);

  const Structure& structure_;
  const Schema& features_;
  ThreadPool serial_{1};
  Transformer transformer_;
  CpuPlan plan_;
  std::vector<RawColumn> columns_;
  Batch batch_;
  BatchFields fields_;
  Buffer<const std::byte*> rows_;
  Buffer<float> values_;
  Buffer<float> scales_;
  Buffer<uint32_t> places_;  // 0, 1, 2...
};

}  // namespace embertide
