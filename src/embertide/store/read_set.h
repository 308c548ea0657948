#pragma once

#include <map>
#include <memory>
#include <vector>

#include "embertide/base/bulk_reader.h"
#include "embertide/store/row_log.h"

namespace embertide {

// Copies of scattered records, read together. Records never change, so a copy cannot go stale: it
// just stops being asked for.
class ReadSet {
 public:
  // What one record costs here, beyond its own bytes.
  static constexpr size_t overhead = 80;

  // The record must be in its file.
  void add(const RowLog& log, const RecordAddress& address);
  // Ends the adding. From then on find() may run on any thread, during read() too.
  void close();
  void read(BulkReader& reader);

  size_t size() const { return entries_.size(); }
  size_t bytes() const { return record_bytes_ + size() * overhead; }
  // Where the record is once read() has ended, or null.
  const std::byte* find(const RecordAddress& address) const;

 private:
  struct Entry {
    uint64_t id;
    RecordAddress address;
    size_t offset;  // in `records_`
  };

  std::map<uint64_t, std::shared_ptr<Segment>> segments_;  // keeps their files open
  Buffer<Entry> entries_;
  Buffer<uint64_t> ids_;
  Buffer<std::byte> records_;
  size_t record_bytes_ = 0;
};

}  // namespace embertide
