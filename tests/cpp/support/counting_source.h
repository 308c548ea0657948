#pragma once

#include <algorithm>
#include <atomic>
#include <numeric>
#include <utility>
#include <vector>

#include "embertide/data/parsers/table_builder.h"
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
      infos_.push_back({"counting",
                        "row",
                        size % 2 == 0 ? std::optional(size) : std::nullopt,
                        {},
                        size % 2 == 0});
    }
  }

  static Json schema() {
    return Json::parse(R"({"labels": [{"name": "y", "column": "y"}],
        "sparse": [{"name": "id", "column": "id", "type": "ids"}],
        "dense": [{"name": "x", "column": "x", "width": 1, "missing": [0], "log": false,
                   "mean": [0], "std": [1]}]})");
  }

  size_t splits() const override { return sizes_.size(); }
  const SplitInfo& info(size_t split) const override { return infos_[split]; }
  std::unique_ptr<SplitReader> open(size_t split, const Place& start) override {
    ++opened;
    const size_t first = std::accumulate(sizes_.data(), &sizes_[split], size_t{0});
    return std::make_unique<Reader>(*this, start.empty() ? first : start[0], first + sizes_[split]);
  }
  void skipped(size_t /*split*/, size_t /*before*/, size_t rows,
               const std::string& /*message*/) override {
    skipped_rows += rows;
  }

  std::atomic<size_t> opened{0};
  mutable std::atomic<size_t> rows_read{0};
  size_t skipped_rows = 0;
  size_t bad_row = SIZE_MAX;  // its label is 2

 private:
  class Reader final : public SplitReader {
   public:
    Reader(const CountingSource& source, size_t next, size_t end)
        : source_(source), next_(next), end_(end) {}

    Task next() override {
      const size_t first = std::exchange(next_, std::min(next_ + source_.chunk_rows_, end_));
      if (first == end_) return nullptr;
      return
          [&source = source_, first, end = next_](Chunk& chunk) { source.fill(first, end, chunk); };
    }

   private:
    const CountingSource& source_;
    size_t next_;
    size_t end_;
  };

  void fill(size_t first, size_t end, Chunk& chunk) const {
    TableBuilder table(std::vector<std::string>{"y", "x", "id"});
    const auto add = [&table](const char* name, size_t value) {
      table.column(name).values.begin(table.row());
      table.column(name).values.add(static_cast<int64_t>(value));
    };
    for (size_t row = first; row < end; ++row) {
      add("y", row == bad_row ? 2 : row % 2);
      add("x", row);
      if (row % 7 != 0) add("id", row % ids_);
      table.keep_row();
    }
    table.finish(chunk.columns);
    chunk.place = {first};
    rows_read += end - first;
  }

  std::vector<size_t> sizes_;
  size_t chunk_rows_;
  size_t ids_;
  std::vector<SplitInfo> infos_;
};

}  // namespace embertide
