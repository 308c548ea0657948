#include "embertide/serve/row_sorter.h"

#include <cstring>

namespace embertide {
namespace {

// A run is records of a hash and a row.
class RunCursor final : public RowCursor {
 public:
  RunCursor(const File& file, uint64_t offset, uint64_t records, size_t row_bytes, size_t memory)
      : file_(file),
        offset_(offset),
        record_bytes_(sizeof hash + row_bytes),
        end_(offset + records * record_bytes_),
        block_bytes_(ceil_div(memory, record_bytes_) * record_bytes_) {}

  bool next() override {
    if (taken_ == block_.size()) {
      if (offset_ == end_) return false;
      block_.resize(std::min<uint64_t>(block_bytes_, end_ - offset_));
      file_.read(offset_, block_);
      offset_ += block_.size();
      taken_ = 0;
    }
    std::memcpy(&hash, &block_[taken_], sizeof hash);
    row = &block_[taken_ + sizeof hash];
    taken_ += record_bytes_;
    return true;
  }

 private:
  const File& file_;
  uint64_t offset_;
  size_t record_bytes_;
  uint64_t end_;
  size_t block_bytes_;
  Buffer<std::byte> block_;
  size_t taken_ = 0;
};

}  // namespace

RowSorter::RowSorter(std::vector<size_t> row_bytes, std::unique_ptr<File> scratch, size_t memory)
    : tables_(row_bytes.size()), scratch_(std::move(scratch)), memory_(memory) {
  for (size_t i = 0; i < tables_.size(); ++i) tables_[i].row_bytes = row_bytes[i];
}

std::byte* RowSorter::add(size_t table, uint64_t hash) {
  if (held_ >= memory_) write_runs();
  Pile& pile = tables_[table];
  held_ += sizeof(Entry) + pile.row_bytes;
  ++pile.size;
  pile.entries.push_back({hash, pile.rows.size()});
  return pile.rows.extend(pile.row_bytes);
}

void RowSorter::write_runs() {
  for (Pile& pile : tables_) {
    if (pile.entries.empty()) continue;
    std::ranges::sort(pile.entries, {}, &Entry::hash);
    pile.runs.push_back({scratch_.size(), pile.entries.size()});
    for (const auto& [hash, place] : pile.entries) {
      scratch_.append(std::as_bytes(std::span(&hash, 1)));
      scratch_.append({&pile.rows[place], pile.row_bytes});
    }
    pile.entries = {};
    pile.rows = {};
  }
  held_ = 0;
}

void RowSorter::finish() {
  write_runs();
  scratch_.flush();
}

std::unique_ptr<RowCursor> RowSorter::cursor(size_t table) const {
  const Pile& pile = tables_[table];
  RowCursors runs;
  for (const auto& [offset, records] : pile.runs) {
    // A delta reads two sorters at once.
    const size_t share = std::clamp<size_t>(memory_ / 2 / pile.runs.size(), 1, huge_page);
    runs.push_back(
        std::make_unique<RunCursor>(scratch_.file(), offset, records, pile.row_bytes, share));
  }
  return merged(std::move(runs));
}

}  // namespace embertide
