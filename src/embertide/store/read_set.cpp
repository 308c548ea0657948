#include "embertide/store/read_set.h"

#include <algorithm>

namespace embertide {

void ReadSet::add(const RowLog& log, const RecordAddress& address) {
  std::shared_ptr<Segment>& segment = segments_[address.segment->serial];
  if (!segment) segment = log.segments().at(address.segment->serial);
  entries_.push_back({address.id(), address, record_bytes_});
  record_bytes_ += log.format().bytes();
}

void ReadSet::close() {
  std::ranges::sort(entries_, {}, &Entry::id);
  ids_.resize(size());
  std::ranges::transform(entries_, ids_.begin(), &Entry::id);
  records_.resize(record_bytes_);
}

void ReadSet::read(BulkReader& reader) {
  Buffer<ReadRequest> requests;
  requests.reserve(size());
  for (const auto& [id, address, offset] : entries_) {
    const RecordFormat& format = address.segment->format;
    requests.push_back({address.segment->file.get(),
                        format.offset(address.number),
                        {&records_[offset], format.bytes()}});
  }
  reader.read(requests);
}

const std::byte* ReadSet::find(const RecordAddress& address) const {
  const uint64_t* found = std::ranges::lower_bound(ids_, address.id());
  if (found == ids_.end() || *found != address.id()) return nullptr;
  return &records_[entries_[static_cast<size_t>(found - ids_.begin())].offset];
}

}  // namespace embertide
