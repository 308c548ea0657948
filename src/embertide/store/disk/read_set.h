#pragma once

#include <map>
#include <memory>
#include <vector>

#include "embertide/base/bulk_reader.h"
#include "embertide/store/disk/row_log.h"

namespace embertide {

// Copies of scattered records, read together. Records never change, so a copy cannot go stale: it
// just stops being asked for.
class ReadSet {
 public:
  // What one record costs here, beyond its own bytes.
  static constexpr size_t overhead = 100;

  // A record that the log still has in a buffer is copied at once.
  void add(const RowLog& log, const RecordAddress& address);
  // Ends the adding. From then on find() may run on any thread, during read() too.
  void close();
  void read(BulkReader& reader);

  size_t size() const { return entries_.size(); }
  size_t bytes() const { return records_.size() + size() * overhead; }
  // Where the record is once read() has ended, or null.
  const std::byte* find(const RecordAddress& address) const;

 private:
  struct Entry {
    uint64_t id;
    RecordAddress address;
    size_t offset;  // in `records_`
    bool copied;
  };

  std::map<uint64_t, std::shared_ptr<Segment>> segments_;  // keeps their files open
  Buffer<Entry> entries_;
  Buffer<uint32_t> by_hash_;  // an open-addressed table of places in `entries_`
  Buffer<std::byte> records_;
};

}  // namespace embertide
