#pragma once

#include "common.h"
#include "embertide/data/source.h"

namespace embertide {

// A source whose splits a Python function opens, as iterators of functions that return chunks. It
// may be used and destroyed on any thread; it takes the GIL when it needs it.
class PythonSource final : public Source {
 public:
  PythonSource(std::vector<SplitInfo> splits, nb::object open, nb::object skipped);

  size_t splits() const override { return splits_.size(); }
  const SplitInfo& info(size_t split) const override { return splits_[split]; }
  std::unique_ptr<SplitReader> open(size_t split, const Place& start) override;
  void skipped(size_t split, size_t before, size_t rows, const std::string& message) override;

 private:
  std::vector<SplitInfo> splits_;
  Held open_;
  Held skipped_;
};

// For a chunk that Python keeps: tells `skipped` of its faults, or throws if that is None. Returns
// the split's rows up to the chunk's end.
size_t check_chunk(nb::handle given, const SplitInfo& info, size_t rows_before, nb::handle skipped);

}  // namespace embertide
