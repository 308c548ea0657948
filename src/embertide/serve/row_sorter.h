#pragma once

#include "embertide/serve/appender.h"
#include "embertide/serve/row_cursor.h"

namespace embertide {

// Sorts the rows of many tables, of any number, in a fixed amount of memory and one scratch file.
class RowSorter {
 public:
  RowSorter(std::vector<size_t> row_bytes, std::unique_ptr<File> scratch, size_t memory);

  // Returns the place for the row's bytes.
  std::byte* add(size_t table, uint64_t hash);
  // After the last add(), and before the rest.
  void finish();

  uint64_t size(size_t table) const { return tables_[table].size; }
  // The sorter must outlive it.
  std::unique_ptr<RowCursor> cursor(size_t table) const;

 private:
  struct Run {
    uint64_t offset;
    uint64_t records;
  };
  struct Entry {
    uint64_t hash;
    size_t place;  // of the row in `rows`
  };
  struct Pile {
    size_t row_bytes = 0;
    uint64_t size = 0;
    Buffer<Entry> entries;
    Buffer<std::byte> rows;
    std::vector<Run> runs;
  };

  void write_runs();

  std::vector<Pile> tables_;
  Appender scratch_;
  size_t memory_;
  size_t held_ = 0;
};

}  // namespace embertide
