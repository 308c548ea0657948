#pragma once

#include "common.h"
#include "embertide/data/source.h"

namespace embertide {

// Takes over the array that an object offers through Arrow's PyCapsule interface.
void import_arrow(nb::handle exporter, ArrowData& data);

// A source whose splits a Python function opens, as iterators of record batches. It may be used and
// destroyed on any thread; it takes the GIL when it needs it.
class PythonSource final : public Source {
 public:
  PythonSource(std::vector<SplitInfo> splits, nb::object open)
      : splits_(std::move(splits)), open_(std::move(open)) {}
  PythonSource(const PythonSource&) = delete;
  PythonSource& operator=(const PythonSource&) = delete;
  ~PythonSource() override;

  size_t splits() const override { return splits_.size(); }
  const SplitInfo& info(size_t split) const override { return splits_[split]; }
  std::unique_ptr<SplitReader> open(size_t split) override;

 private:
  std::vector<SplitInfo> splits_;
  nb::object open_;
};

}  // namespace embertide
