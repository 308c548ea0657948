#pragma once

#include <memory>
#include <unordered_map>

#include "embertide/base/bulk_reader.h"
#include "embertide/store/disk/row_log.h"

namespace embertide {

// Copies of scattered records, read together. Records never change, so a copy cannot go stale: it
// just stops being asked for.
class ReadSet {
 public:
  // What one record costs here, beyond its own bytes.
  static constexpr size_t overhead = 100;

  // Keeps its memory, since touching fresh pages costs more than filling them.
  void clear();
  // A record that the log still has in a buffer is copied at once.
  void add(const RowLog& log, const RecordAddress& address);
  // Ends the adding. From then on find() may run on any thread, during read() too.
  void close();
  // Throws if a record is damaged.
  void read(BulkReader& reader);

  size_t size() const { return entries_.size(); }
  size_t filled_bytes() const { return records_.size() + size() * overhead; }
  size_t bytes() const { return std::max(filled_bytes(), kept_bytes_); }
  // Both say where a record is once read() has ended. The first gives null if it was not added.
  const std::byte* find(const RecordAddress& address) const;
  const std::byte* record(size_t place) const { return &records_[entries_[place].offset]; }
  const ReadCounts& counts() const { return counts_; }

 private:
  struct Entry {
    uint64_t id;
    const Segment* segment;  // null if the record was copied from a buffer
    size_t offset;           // in `records_`

    size_t number() const { return id % max_segment_records; }
  };

  std::unordered_map<uint64_t, std::shared_ptr<Segment>> segments_;  // keeps their files open
  Buffer<Entry> entries_;
  Buffer<uint32_t> by_hash_;  // an open-addressed table of places in `entries_`
  Buffer<std::byte> records_;
  Buffer<ReadRequest> requests_;
  size_t kept_bytes_ = 0;  // the most that it has held
  ReadCounts counts_;
};

}  // namespace embertide
