#include "embertide/data/parsers/packed.h"

#include <algorithm>
#include <utility>

#include "embertide/base/buffer.h"
#include "embertide/compute/scalar_math.h"
#include "embertide/data/column.h"
#include "embertide/data/parsers/arrow_export.h"

namespace embertide {
namespace {

constexpr size_t packed_word = 4;
constexpr size_t packed_frame_bytes = packed_word + 1;

size_t numbers_bytes(const PackedLayout& layout) {
  return (layout.labels + layout.dense) * packed_word;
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
    for (const auto& [place, count] : counts_) differs |= load<uint32_t>(&bytes[place]) ^ count;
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
  size_t walk(std::string_view bytes, std::string& damage) {
    size_ = 0;
    counts_.clear();
    size_t end = numbers_bytes(layout_);
    for (size_t slot = 0; slot < layout_.slots.size(); ++slot) {
      size_t count = layout_.slots[slot];
      if (count == 0) {
        if (end + packed_word > bytes.size()) return 0;
        count = counts_.emplace_back(end, load<uint32_t>(&bytes[end])).second;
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
  std::vector<std::pair<size_t, uint32_t>> counts_;  // each with its place in the record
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
    auto owner = std::make_shared<Buffer<float>>(places_.size() + 1);
    const std::span values(owner->data(), places_.size());
    floats ? take<float>(values.data()) : take<int32_t>(values.data());
    if (logs)
      std::ranges::transform(values, values.begin(), [](float x) { return portable_log1p(x); });
    out.make("f", name, values.size(), 0, {nullptr, values.data()}, owner);
  }

  template <typename Stored>
  void slot(const ArrowExport& out, const std::string& name, size_t fixed) const {
    const size_t rows = places_.size();
    auto keys = std::make_shared<Buffer<int64_t>>(rows + 1);
    if (fixed == 1 || (fixed == 0 && all_count_one())) {
      take<Stored>(keys->data(), fixed == 0 ? packed_word : 0);
      return out.make("l", name, rows, 0, {nullptr, keys->data()}, keys);
    }
    auto owner = std::make_shared<Buffer<int32_t>>(rows + 1);
    int32_t* starts = owner->data();
    starts[0] = 0;
    for (size_t row = 0; row < rows; ++row) {
      const int32_t count = fixed > 0 ? static_cast<int32_t>(fixed) : load<int32_t>(places_[row]);
      starts[row + 1] = starts[row] + count;
    }
    const auto total = static_cast<size_t>(starts[rows]);
    keys->resize(total + 1);
    int64_t* values = keys->data();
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

// A column that lies at the same bytes of each record.
struct FixedColumn {
  enum class Kind : uint8_t { floats, integers, logs, narrow_keys, wide_keys };

  template <typename Stored, typename Value>
  void copy(std::span<const char* const> places, size_t first) const {
    Value* __restrict to = static_cast<Value*>(values) + first * count;
    const size_t at = offset;
    const size_t n = count;
    if (n == 1) {
      for (const char* place : places) *to++ = static_cast<Value>(load<Stored>(place + at));
      return;
    }
    for (const char* place : places) {
      for (size_t i = 0; i < n; ++i)
        *to++ = static_cast<Value>(load<Stored>(place + at + i * sizeof(Stored)));
    }
  }

  // Of the records from row `first` on.
  void fill(std::span<const char* const> places, size_t first) const {
    if (kind == Kind::floats) return copy<float, float>(places, first);
    if (kind == Kind::narrow_keys) return copy<uint32_t, int64_t>(places, first);
    if (kind == Kind::wide_keys) return copy<int64_t, int64_t>(places, first);
    copy<int32_t, float>(places, first);
    if (kind != Kind::logs) return;
    float* x = static_cast<float*>(values) + first;
#pragma omp simd
    for (size_t i = 0; i < places.size(); ++i) x[i] = portable_log1p(x[i]);
  }

  Kind kind;
  size_t offset;
  size_t count;
  void* values;
};

// For records that all have the first one's counts. A few of them give all of their columns while
// they are in the cache.
void export_alike(const PackedLayout& layout, std::span<const char* const> places,
                  std::span<const std::string> names, const ArrowExport& batch) {
  using Kind = FixedColumn::Kind;
  const size_t rows = places.size();
  std::vector<FixedColumn> columns;
  size_t offset = 0;
  for (size_t i = 0; i < layout.labels + layout.dense; ++i, offset += packed_word) {
    const bool is_label = i < layout.labels;
    const bool floats = is_label ? layout.float_labels : layout.float_dense;
    const Kind whole = is_label ? Kind::integers : Kind::logs;
    auto values = std::make_shared<Buffer<float>>(rows);
    columns.push_back({floats ? Kind::floats : whole, offset, 1, values->data()});
    batch.child(i).make("f", names[i], rows, 0, {nullptr, values->data()}, values);
  }
  for (size_t count : layout.slots) {
    if (count == 0) count = load<uint32_t>(places[0] + std::exchange(offset, offset + packed_word));
    const ArrowExport out = batch.child(columns.size());
    const std::string& name = names[columns.size()];
    auto keys = std::make_shared<Buffer<int64_t>>(rows * count + 1);
    columns.push_back(
        {layout.key_bytes == 4 ? Kind::narrow_keys : Kind::wide_keys, offset, count, keys->data()});
    offset += count * layout.key_bytes;
    if (count != 1) {
      auto starts = std::make_shared<Buffer<int32_t>>(rows + 1);
      for (size_t row = 0; row <= rows; ++row) (*starts)[row] = static_cast<int32_t>(row * count);
      out.make("+l", name, rows, 1, {nullptr, starts->data()}, starts);
    }
    (count == 1 ? out : out.child(0))
        .make("l", count == 1 ? name : "item", rows * count, 0, {nullptr, keys->data()}, keys);
  }
  constexpr size_t tile = 64;
  for (size_t first = 0; first < rows; first += tile) {
    for (const FixedColumn& column : columns)
      column.fill(places.subspan(first, std::min(tile, rows - first)), first);
  }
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
  for (PackedWalk walk(layout_); run.records < most; ++run.records) {
    const size_t size = walk.framed_size(bytes.substr(run.bytes), run.damage);
    if (size == 0) break;
    run.bytes += size;
  }
  return run;
}

std::vector<BadRow> PackedParser::parse(std::string_view bytes, std::span<const std::string> names,
                                        ArrowData& out) const {
  const size_t numbers = layout_.labels + layout_.dense;
  if (names.size() != numbers + layout_.slots.size()) invalid("each column needs a name");
  if (bytes.size() > TableBuilder::max_input_bytes) invalid("too many records to parse at once");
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

  out.reset();
  const ArrowExport batch = {out.schema, out.array};
  batch.make("+s", "", places.size(), names.size(), {nullptr}, nullptr);
  if (walk.alike() && !places.empty()) {
    export_alike(layout_, places, names, batch);
    return bad_rows;
  }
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
