#include "embertide/data/parsers/packed.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "embertide/base/memory.h"
#include "embertide/compute/kernels.h"
#include "embertide/data/column.h"
#include "embertide/data/parsers/arrow_export.h"

namespace embertide {
namespace {

constexpr size_t packed_word = 4;
constexpr size_t packed_frame_bytes = packed_word + 1;

size_t numbers_bytes(const PackedLayout& layout) {
  return (layout.labels + layout.dense) * packed_word;
}

// From the heap, which reuses the last block's memory. A `Buffer` would map and clear it anew.
template <typename T>
std::shared_ptr<T> new_column(size_t size) {
  const std::shared_ptr owner = std::make_unique_for_overwrite<T[]>(size + 1);
  return {owner, owner.get()};
}

ArrowExport new_batch(ArrowData& out, size_t rows, size_t columns) {
  out.reset();
  const ArrowExport batch = {out.schema, out.array};
  batch.make("+s", "", rows, columns, {nullptr}, nullptr);
  return batch;
}

void take_logs(float* values, size_t count) {
  kernels().dense.standardise(values, count, true, 0, 1);
}

// Finds where records end. Most have the counts of the one before, which is checked with loads that
// do not wait for each other.
class PackedWalk {
 public:
  explicit PackedWalk(const PackedLayout& layout) : layout_(layout) {}

  // Of the record that starts `bytes`, without a frame. It is 0 if they end first, or on `damage`.
  size_t size(std::string_view bytes, std::string& damage) {
    if (size_ == 0 || size_ > bytes.size()) return walk(bytes, damage);
    uint32_t differs = 0;
    for (const CountRun run : counts_) {
      const size_t step = packed_word + run.count * layout_.key_bytes;
#pragma GCC unroll 8
      for (size_t i = 0; i < run.slots; ++i)
        differs |= load<uint32_t>(&bytes[run.place + i * step]) ^ run.count;
    }
    return differs == 0 ? size_ : walk(bytes, damage);
  }

  // The same with the frame, if the layout has one.
  size_t framed_size(std::string_view bytes, std::string& damage) {
    if (!layout_.summed) return size(bytes, damage);
    if (bytes.size() < packed_word) return 0;
    const size_t length = load<uint32_t>(&bytes.front());
    if (length < numbers_bytes(layout_) || length > max_record_bytes) {
      damage = cat("it claims a length of ", length, " bytes");
      return 0;
    }
    return length + packed_frame_bytes <= bytes.size() ? length + packed_frame_bytes : 0;
  }

  // Whether all that were found have the counts of the first.
  bool alike() const { return forms_ == 1; }

 private:
  // Neighbouring slots with one count, the first of which is at this place in the record.
  struct CountRun {
    size_t place;
    size_t slots;
    uint32_t count;
  };

  size_t walk(std::string_view bytes, std::string& damage) {
    size_ = 0;
    counts_.clear();
    size_t end = numbers_bytes(layout_);
    for (size_t slot = 0; slot < layout_.slots.size(); ++slot) {
      size_t count = layout_.slots[slot];
      if (count == 0) {
        if (end + packed_word > bytes.size()) return 0;
        const auto given = load<uint32_t>(&bytes[end]);
        if (slot == 0 || layout_.slots[slot - 1] != 0 || counts_.back().count != given)
          counts_.push_back({end, 0, given});
        ++counts_.back().slots;
        count = given;
        end += packed_word;
      }
      end += count * layout_.key_bytes;
      if (end > max_record_bytes) {
        damage = cat("its slot ", slot, " claims ", count, " keys, beyond a record's limit of ",
                     max_record_bytes >> 20, " MiB");
        return 0;
      }
    }
    size_ = end <= bytes.size() ? end : 0;
    forms_ += size_ > 0 ? 1 : 0;
    return size_;
  }

  const PackedLayout& layout_;
  size_t size_ = 0;
  size_t forms_ = 0;
  std::vector<CountRun> counts_;
};

// What is wrong with a record that has been found, if anything. It takes the frame off.
std::string packed_fault(const PackedLayout& layout, PackedWalk& walk, std::string_view& record) {
  if (layout.summed) {
    const auto wanted = static_cast<uint8_t>(record.back());
    record = record.substr(packed_word, record.size() - packed_frame_bytes);
    uint8_t sum = 0;
    for (const char byte : record) sum = static_cast<uint8_t>(sum + static_cast<uint8_t>(byte));
    if (sum != wanted) return "its checksum does not match";
    if (std::string damage; walk.size(record, damage) != record.size())
      return cat("its slots, with keys of ", layout.key_bytes, " bytes, do not fill its length");
  }
  int32_t signs = 0;
  for (size_t i = 0; !layout.float_dense && i < layout.dense; ++i)
    signs |= load<int32_t>(&record[(layout.labels + i) * packed_word]);
  return signs < 0 ? "a dense value x is negative, and is to be read as ln(x + 1)" : "";
}

// Each of the next columns starts at `places`, which then move past it.
class PackedColumns {
 public:
  explicit PackedColumns(std::span<const char*> places) : places_(places) {}

  void numbers(const ArrowExport& out, const std::string& name, bool floats, bool logs) const {
    const auto values = new_column<float>(places_.size());
    floats ? take<float>(values.get()) : take<int32_t>(values.get());
    if (logs) take_logs(values.get(), places_.size());
    out.make("f", name, places_.size(), 0, {nullptr, values.get()}, values);
  }

  template <typename Stored>
  void slot(const ArrowExport& out, const std::string& name, size_t fixed) const {
    const size_t rows = places_.size();
    if (fixed == 1 || (fixed == 0 && all_count_one())) {
      const auto keys = new_column<int64_t>(rows);
      take<Stored>(keys.get(), fixed == 0 ? packed_word : 0);
      return out.make("l", name, rows, 0, {nullptr, keys.get()}, keys);
    }
    const auto owner = new_column<int32_t>(rows + 1);
    int32_t* starts = owner.get();
    starts[0] = 0;
    for (size_t row = 0; row < rows; ++row) {
      const int32_t count = fixed > 0 ? static_cast<int32_t>(fixed) : load<int32_t>(places_[row]);
      starts[row + 1] = starts[row] + count;
    }
    const auto total = static_cast<size_t>(starts[rows]);
    const auto keys = new_column<int64_t>(total);
    int64_t* values = keys.get();
    for (size_t row = 0; row < rows; ++row) {
      const char* at = places_[row] + (fixed > 0 ? 0 : packed_word);
      for (int32_t i = starts[row]; i < starts[row + 1]; ++i, at += sizeof(Stored))
        values[i] = load<Stored>(at);
      places_[row] = at;
    }
    out.make("+l", name, rows, 1, {nullptr, starts}, owner);
    out.child(0).make("l", "item", total, 0, {nullptr, values}, keys);
  }

 private:
  bool all_count_one() const {
    uint32_t differs = 0;
    for (const char* place : places_) differs |= load<uint32_t>(place) ^ 1U;
    return differs == 0;
  }

  template <typename Stored, typename Value>
  void take(Value* values, size_t skipped = 0) const {
    for (const char*& place : places_) {
      const char* at = place + skipped;
      *values++ = static_cast<Value>(load<Stored>(at));
      place = at + sizeof(Stored);
    }
  }

  std::span<const char*> places_;
};

void prefetch_bytes(const void* first, size_t count) {
  for (size_t at = 0; at < count; at += 64) prefetch_line(static_cast<const char*>(first) + at);
}

// Records of one size, end to end.
struct RecordTile {
  const char* first;
  size_t stride;
  size_t count;
  bool last;  // whether fewer than `count` records follow
};

// A column that lies at the same bytes of each record.
struct FixedColumn {
  enum class Kind : uint8_t { floats, integers, narrow_keys, wide_keys };

  template <typename Stored, typename Value>
  void copy(RecordTile tile, size_t row) const {
    const size_t n = count;
    Value* __restrict to = static_cast<Value*>(values) + row * n;
    // The processor does not follow this many streams by itself.
    if (!tile.last) prefetch_bytes(to + tile.count * n, tile.count * n * sizeof(Value));
    const char* from = tile.first + offset;
    if (n == 1) {
#pragma GCC unroll 8
      for (size_t i = 0; i < tile.count; ++i)
        to[i] = static_cast<Value>(load<Stored>(from + i * tile.stride));
      return;
    }
    for (size_t record = 0; record < tile.count; ++record, from += tile.stride) {
      for (size_t i = 0; i < n; ++i)
        *to++ = static_cast<Value>(load<Stored>(from + i * sizeof(Stored)));
    }
  }

  // The tile's first record is this row.
  void fill(RecordTile tile, size_t row) const {
    if (kind == Kind::floats) return copy<float, float>(tile, row);
    if (kind == Kind::narrow_keys) return copy<uint32_t, int64_t>(tile, row);
    if (kind == Kind::wide_keys) return copy<int64_t, int64_t>(tile, row);
    copy<int32_t, float>(tile, row);
  }

  Kind kind;
  size_t offset;
  size_t count;
  void* values;
};

// The columns of a batch whose records all have the counts of this one, yet to be filled.
std::vector<FixedColumn> fixed_columns(const PackedLayout& layout, const char* record, size_t rows,
                                       std::span<const std::string> names,
                                       const ArrowExport& batch) {
  using Kind = FixedColumn::Kind;
  std::vector<FixedColumn> columns;
  size_t offset = layout.summed ? packed_word : 0;
  for (size_t i = 0; i < layout.labels + layout.dense; ++i, offset += packed_word) {
    const bool floats = i < layout.labels ? layout.float_labels : layout.float_dense;
    const auto values = new_column<float>(rows);
    columns.push_back({floats ? Kind::floats : Kind::integers, offset, 1, values.get()});
    batch.child(i).make("f", names[i], rows, 0, {nullptr, values.get()}, values);
  }
  for (size_t count : layout.slots) {
    if (count == 0) count = load<uint32_t>(record + std::exchange(offset, offset + packed_word));
    const ArrowExport out = batch.child(columns.size());
    const std::string& name = names[columns.size()];
    const auto keys = new_column<int64_t>(rows * count);
    columns.push_back(
        {layout.key_bytes == 4 ? Kind::narrow_keys : Kind::wide_keys, offset, count, keys.get()});
    offset += count * layout.key_bytes;
    if (count != 1) {
      const auto starts = new_column<int32_t>(rows + 1);
      for (size_t row = 0; row <= rows; ++row)
        starts.get()[row] = static_cast<int32_t>(row * count);
      out.make("+l", name, rows, 1, {nullptr, starts.get()}, starts);
    }
    (count == 1 ? out : out.child(0))
        .make("l", count == 1 ? name : "item", rows * count, 0, {nullptr, keys.get()}, keys);
  }
  return columns;
}

// Gives up unless all records are sound and have the first one's counts. A few of them are checked
// and give all of their columns while they are in the cache.
bool export_alike(const PackedLayout& layout, std::string_view bytes,
                  std::span<const std::string> names, ArrowData& out) {
  PackedWalk walk(layout);
  std::string damage;
  const size_t stride = walk.framed_size(bytes, damage);
  if (stride == 0 || bytes.size() % stride != 0) return false;
  const auto is_alike = [&](std::string_view record) {
    return walk.framed_size(record, damage) == stride &&
           packed_fault(layout, walk, record).empty() && walk.alike();
  };
  if (!is_alike(bytes.substr(0, stride))) return false;
  const size_t rows = bytes.size() / stride;
  const std::vector<FixedColumn> columns =
      fixed_columns(layout, &bytes.front(), rows, names, new_batch(out, rows, names.size()));
  constexpr size_t tile = 32;
  for (size_t first = 0; first < rows; first += tile) {
    const size_t count = std::min(tile, rows - first);
    for (size_t row = first; row < first + count; ++row) {
      if (row + tile < rows) prefetch_bytes(&bytes[(row + tile) * stride], stride);
      if (!is_alike(bytes.substr(row * stride, stride))) return false;
    }
    for (const FixedColumn& column : columns)
      column.fill({&bytes[first * stride], stride, count, first + 2 * count > rows}, first);
  }
  for (size_t i = 0; !layout.float_dense && i < layout.dense; ++i)
    take_logs(static_cast<float*>(columns[layout.labels + i].values), rows);
  return true;
}

}  // namespace

PackedParser::PackedParser(PackedLayout layout) : layout_(std::move(layout)) {
  const auto too_many = [](size_t count) { return count > max_record_bytes; };
  if (layout_.key_bytes != 4 && layout_.key_bytes != 8) invalid("a key has 4 or 8 bytes");
  if (layout_.labels == 0 || too_many(layout_.labels) || too_many(layout_.dense) ||
      std::ranges::any_of(layout_.slots, too_many)) {
    invalid("a record has a label, and at most ", max_record_bytes >> 20, " MiB");
  }
}

RecordRun PackedParser::frame(std::string_view bytes, size_t most) const {
  RecordRun run;
  // Only counts and lengths are read, and a Raw record has neither.
  const size_t ahead = std::ranges::count(layout_.slots, 0) > 0 ? 4096 : bytes.size();
  for (PackedWalk walk(layout_); run.records < most; ++run.records) {
    const size_t size = walk.framed_size(bytes.substr(run.bytes), run.damage);
    if (size == 0) break;
    run.bytes += size;
    if (run.bytes + ahead + size <= bytes.size()) prefetch_bytes(&bytes[run.bytes + ahead], size);
  }
  return run;
}

std::vector<BadRow> PackedParser::parse(std::string_view bytes, std::span<const std::string> names,
                                        ArrowData& out) const {
  const size_t numbers = layout_.labels + layout_.dense;
  if (names.size() != numbers + layout_.slots.size()) invalid("each column needs a name");
  if (bytes.size() > TableBuilder::max_input_bytes) invalid("too many records to parse at once");
  if (export_alike(layout_, bytes, names, out)) return {};
  std::vector<BadRow> bad_rows;
  std::vector<const char*> places;
  PackedWalk walk(layout_);
  std::string damage;
  while (const size_t size = walk.framed_size(bytes, damage)) {
    std::string_view record = bytes.substr(0, size);
    bytes.remove_prefix(size);
    if (std::string fault = packed_fault(layout_, walk, record); !fault.empty()) {
      bad_rows.push_back({places.size() + bad_rows.size(), "", std::move(fault)});
    } else {
      places.push_back(&record.front());
    }
  }

  const ArrowExport batch = new_batch(out, places.size(), names.size());
  const PackedColumns columns(places);
  for (size_t i = 0; i < names.size(); ++i) {
    if (i < layout_.labels) {
      columns.numbers(batch.child(i), names[i], layout_.float_labels, false);
    } else if (i < numbers) {
      columns.numbers(batch.child(i), names[i], layout_.float_dense, !layout_.float_dense);
    } else if (layout_.key_bytes == 4) {
      columns.slot<uint32_t>(batch.child(i), names[i], layout_.slots[i - numbers]);
    } else {
      columns.slot<int64_t>(batch.child(i), names[i], layout_.slots[i - numbers]);
    }
  }
  return bad_rows;
}

}  // namespace embertide
