#include "embertide/store/disk/read_set.h"

#include <algorithm>
#include <bit>

namespace embertide {
namespace {

constexpr uint32_t vacant = UINT32_MAX;

}  // namespace

void ReadSet::clear() {
  kept_bytes_ = bytes();
  segments_.clear();
  entries_.clear();
  records_.clear();
  counts_ = {};
}

void ReadSet::add(const RowLog& log, const RecordAddress& address) {
  std::shared_ptr<Segment>& segment = segments_[address.segment->serial];
  if (!segment) segment = log.segments().at(address.segment->serial);
  const std::byte* buffered = log.buffered(address);
  entries_.push_back(
      {address.id(), buffered == nullptr ? address.segment : nullptr, records_.size()});
  std::byte* record = records_.extend(log.format().bytes());
  if (buffered != nullptr) std::copy_n(buffered, log.format().bytes(), record);
}

void ReadSet::close() {
  by_hash_.assign(std::bit_ceil(3 * size() + 1), vacant);
  const size_t mask = by_hash_.size() - 1;
  for (uint32_t place = 0; place < size(); ++place) {
    size_t at = mix64(entries_[place].id) & mask;
    while (by_hash_[at] != vacant) at = (at + 1) & mask;
    by_hash_[at] = place;
  }
}

void ReadSet::read(BulkReader& reader) {
  requests_.clear();
  for (const Entry& entry : entries_) {
    if (entry.segment == nullptr) continue;
    const RecordFormat& format = entry.segment->format;
    requests_.push_back({entry.segment->file.get(),
                         format.offset(entry.number()),
                         {&records_[entry.offset], format.bytes()}});
  }
  std::ranges::sort(requests_, {}, [](const ReadRequest& request) {
    return std::pair(reinterpret_cast<uintptr_t>(request.file), request.offset);
  });
  counts_ = reader.read(requests_);
  for (const Entry& entry : entries_) {
    if (entry.segment != nullptr) entry.segment->check(&records_[entry.offset], entry.number());
  }
}

const std::byte* ReadSet::find(const RecordAddress& address) const {
  const uint64_t id = address.id();
  const size_t mask = by_hash_.size() - 1;
  for (size_t at = mix64(id) & mask; by_hash_[at] != vacant; at = (at + 1) & mask) {
    const Entry& entry = entries_[by_hash_[at]];
    if (entry.id == id) return &records_[entry.offset];
  }
  return nullptr;
}

}  // namespace embertide
