#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "embertide/data/schema.h"
#include "embertide/data/source.h"

namespace embertide {

// Rows numbered across its splits. Row i has label i % 2, dense value i, and the id i % `ids`,
// which is null if 7 divides i.
class CountingSource final : public Source {
 public:
  CountingSource(std::vector<size_t> sizes, size_t chunk_rows, size_t ids)
      : sizes_(std::move(sizes)), chunk_rows_(chunk_rows), ids_(ids) {
    // Splits of odd size keep it to themselves, as a text file does.
    for (const size_t size : sizes_) {
      infos_.push_back({"counting", size % 2 == 0 ? std::optional(size) : std::nullopt});
    }
  }

  static Json schema() {
    return Json::parse(R"({"labels": [{"name": "y"}], "sparse": [{"name": "id"}],
        "dense": [{"name": "x", "missing": 0, "log": false, "mean": 0, "std": 1}]})");
  }

  size_t splits() const override { return sizes_.size(); }
  const SplitInfo& info(size_t split) const override { return infos_[split]; }
  std::unique_ptr<SplitReader> open(size_t split) override {
    const size_t first = std::accumulate(sizes_.data(), &sizes_[split], size_t{0});
    return std::make_unique<Reader>(*this, first, first + sizes_[split]);
  }

 private:
  class Reader final : public SplitReader {
   public:
    Reader(const CountingSource& source, size_t next, size_t end)
        : source_(source), next_(next), end_(end) {}

    bool next(ArrowData& chunk) override {
      const size_t rows = std::min(source_.chunk_rows_, end_ - next_);
      if (rows == 0) return false;
      valid_.assign(rows / 8 + 1, 0);
      for (std::vector<uint64_t>& column : values_) column.resize(rows);
      for (size_t i = 0; i < rows; ++i, ++next_) {
        values_[0][i] = next_ % 2;
        values_[1][i] = next_;
        values_[2][i] = next_ % source_.ids_;
        if (next_ % 7 != 0) valid_[i / 8] |= static_cast<uint8_t>(1 << i % 8);
      }
      for (size_t c = 0; c < 3; ++c) {
        buffers_[c] = {c == 2 ? valid_.data() : nullptr, values_[c].data()};
        arrays_[c] = {.null_count = -1, .n_buffers = 2, .buffers = buffers_[c].data()};
        columns_[c] = &arrays_[c];
        types_[c] = &type_;
      }
      chunk.schema = {.format = "+s", .n_children = 3, .children = types_.data()};
      chunk.array = {.length = static_cast<int64_t>(rows),
                     .n_children = 3,
                     .children = columns_.data(),
                     .release = [](ArrowArray* array) { array->release = nullptr; }};
      return true;
    }

   private:
    const CountingSource& source_;
    size_t next_;
    size_t end_;
    std::array<std::vector<uint64_t>, 3> values_;
    std::vector<uint8_t> valid_;
    std::array<std::array<const void*, 2>, 3> buffers_{};
    std::array<ArrowArray, 3> arrays_{};
    std::array<ArrowArray*, 3> columns_{};
    ArrowSchema type_{.format = "L"};
    std::array<ArrowSchema*, 3> types_{};
  };

  std::vector<size_t> sizes_;
  size_t chunk_rows_;
  size_t ids_;
  std::vector<SplitInfo> infos_;
};

}  // namespace embertide
