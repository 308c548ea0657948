#include "embertide/serve/slot_table.h"

#include <bit>
#include <cstdlib>

#include "embertide/base/error.h"
#include "embertide/compute/kernels.h"

namespace embertide {
namespace {

constexpr uint64_t max_slots = uint64_t{1} << 44;
constexpr size_t keys_ahead = 64;  // whose slots are on their way while one key is compared

uint64_t checksum(uint64_t group, std::span<const uint64_t> hashes, const std::byte* rows,
                  size_t row_bytes) {
  const uint64_t seed = hash_bytes(hashes.data(), hashes.size_bytes(), group);
  return hash_bytes(rows, hashes.size() * row_bytes, seed);
}

// Untouched pages cost nothing, so a large table opens at once.
std::shared_ptr<std::atomic<uint8_t>[]> cleared_flags(size_t count) {
  auto* flags = static_cast<std::atomic<uint8_t>*>(std::calloc(count, 1));
  if (flags == nullptr) throw std::bad_alloc();
  return {flags, std::free};
}

// The slots before the first key and after the last one hold these, which keys may have too.
bool is_like_padding(uint64_t hash) { return hash == 0 || hash == UINT64_MAX; }

// Unknown keys are common and come at random, so a branch would often be mispredicted.
const std::byte* either(bool first, const std::byte* one, const std::byte* other) {
  asm("" : "+r"(one));  // or else the compiler branches, to spare itself computing it
  return __builtin_expect_with_probability(first, true, 0.5) ? one : other;
}

}  // namespace

SlotLayout::SlotLayout(size_t bytes_a_row, const Json& saved)
    : row_bytes(bytes_a_row),
      keys(saved["keys"].integer(0, max_slots)),
      homes(saved["homes"].integer(0, max_slots)),
      slots(saved["slots"].integer(homes + window, max_slots)),
      first(saved["first"].integer(0, slots - window)),
      end(saved["end"].integer(first, slots - window)) {
  if (slots % (uint64_t{1} << group_bits()) != 0 || keys > end - first) {
    invalid("its slots are not whole groups, or are fewer than its keys");
  }
}

Json SlotLayout::json() const {
  return Json::object(
      {{"keys", keys}, {"homes", homes}, {"slots", slots}, {"first", first}, {"end", end}});
}

unsigned SlotLayout::group_bits() const {
  const size_t fitting = std::max<size_t>(2048 / (row_bytes + sizeof(uint64_t)), 8);
  return static_cast<unsigned>(std::countr_zero(std::bit_floor(fitting)));
}

std::array<uint64_t, 3> SlotLayout::array_bytes() const {
  return {slots * sizeof(uint64_t), slots * row_bytes, (slots >> group_bits()) * sizeof(uint64_t)};
}

SlotWriter::SlotWriter(std::span<Appender, 3> arrays, size_t row_bytes, uint64_t expected)
    : arrays_(arrays), layout_(row_bytes), group_slots_(size_t{1} << layout_.group_bits()) {
  layout_.homes = expected + (layout_.roomy() ? expected : expected / 8);
}

void SlotWriter::add(uint64_t hash, const std::byte* row) {
  while (layout_.slots < layout_.home(hash)) put(last_hash_, SlotTable::zeros());
  if (layout_.keys++ == 0) layout_.first = layout_.slots;
  put(last_hash_ = hash, row);
  layout_.end = layout_.slots;
}

SlotLayout SlotWriter::finish() {
  const uint64_t least = std::max(layout_.slots, layout_.homes) + SlotLayout::window;
  while (layout_.slots < least || !hashes_.empty()) put(UINT64_MAX, SlotTable::zeros());
  return layout_;
}

void SlotWriter::put(uint64_t hash, const std::byte* row) {
  hashes_.push_back(hash);
  rows_.append({row, layout_.row_bytes});
  if (hashes_.size() == group_slots_) write_group();
  ++layout_.slots;
}

void SlotWriter::write_group() {
  const uint64_t sum =
      checksum(layout_.slots / group_slots_, hashes_, rows_.data(), layout_.row_bytes);
  arrays_[hash_array].append(std::as_bytes(std::span(hashes_)));
  arrays_[row_array].append(rows_);
  arrays_[checksum_array].append(std::as_bytes(std::span(&sum, 1)));
  hashes_.clear();
  rows_.clear();
}

SlotTable::SlotTable(const SlotLayout& layout, const std::array<const std::byte*, 3>& arrays,
                     std::shared_ptr<const void> owner, std::string name)
    : layout_(layout),
      group_bits_(layout.group_bits()),
      hashes_(reinterpret_cast<const uint64_t*>(arrays[hash_array])),
      rows_(arrays[row_array]),
      checksums_(reinterpret_cast<const uint64_t*>(arrays[checksum_array])),
      owner_(std::move(owner)),
      name_(std::move(name)),
      sound_(cleared_flags(layout.slots >> group_bits_)) {}

const std::byte* SlotTable::zeros() { return reinterpret_cast<const std::byte*>(zero_row); }

void SlotTable::check_group(uint64_t group) const {
  const uint64_t start = group << group_bits_;
  if (checksums_[group] != checksum(group, {hashes_ + start, size_t{1} << group_bits_},
                                    rows_ + start * layout_.row_bytes, layout_.row_bytes)) {
    fail(ErrorKind::damaged, name_, " is damaged: a checksum does not match");
  }
}

void SlotTable::check_groups(uint64_t slot) const {
  const uint64_t group = slot >> group_bits_;
  check_group(group);
  if (group + 1 < layout_.slots >> group_bits_) check_group(group + 1);
  sound_.get()[group].store(1, std::memory_order_relaxed);
}

void SlotTable::check_all() const {
  if (all_sound_) return;
  for (uint64_t group = 0; group < layout_.slots >> group_bits_; ++group) check_group(group);
  all_sound_ = true;
}

// The first slot after `from` whose hash is not below `hash`. Its steps double, so keys that were
// chosen to crowd one place cost a logarithm.
uint64_t SlotTable::search(uint64_t hash, uint64_t from) const {
  const auto below = [&](uint64_t slot) {
    check(slot);
    return hashes_[slot] < hash;
  };
  uint64_t to = from + 1;
  for (uint64_t step = 1; to < layout_.end && below(to); step *= 2) {
    from = std::exchange(to, std::min(to + step, layout_.end));
  }
  while (to - from > 1) {
    const uint64_t middle = from + (to - from) / 2;
    (below(middle) ? from : to) = middle;
  }
  return to;
}

void SlotTable::hint(std::span<const Key> keys) const {
  if (keys.size() >= keys_ahead) return;
  const size_t reach = layout_.reach();
  for (const Key key : keys) {
    const uint64_t home = layout_.home(mix64(key));
    prefetch_line(hashes_ + home);
    prefetch_line(hashes_ + home + reach);
    prefetch_line(rows_ + home * layout_.row_bytes);
  }
}

[[gnu::noinline]] const std::byte* SlotTable::find_slowly(uint64_t hash, uint64_t from) const {
  const uint64_t slot = hashes_[from] < hash ? search(hash, from) : from;
  const bool found = hashes_[slot] == hash && slot >= layout_.first && slot < layout_.end;
  return found ? rows_ + slot * layout_.row_bytes : nullptr;
}

size_t SlotTable::find(std::span<const Key> keys, const std::byte** rows) const {
  struct Probe {
    uint64_t hash;
    uint64_t home;
  };
  // Locals, since a store to `rows` might change any member.
  const SlotLayout layout = layout_;
  const uint64_t* hashes = hashes_;
  const uint64_t* farthest = hashes + layout.reach();
  const std::byte* values = rows_;
  const std::byte* none = zeros();
  const bool unchecked = !all_sound_;
  size_t known = 0;
  const auto start = [&](size_t i) __attribute__((always_inline)) {
    const uint64_t hash = mix64(keys[i]);
    const uint64_t home = layout.home(hash);
    __builtin_prefetch(hashes + home);
    __builtin_prefetch(farthest + home);
    return Probe{hash, home};
  };
  const auto finish = [&](size_t i, Probe probe) __attribute__((always_inline)) {
    const auto [hash, home] = probe;
    if (unchecked) [[unlikely]]
      check(home);
    uint64_t slot = home;
    for (size_t k = 0; k + 1 < SlotLayout::window; ++k) slot += hashes[home + k] < hash ? 1 : 0;
    const std::byte* row = values + slot * layout.row_bytes;
    if (hashes[slot] < hash || is_like_padding(hash)) [[unlikely]] {
      row = find_slowly(hash, slot);
      known += row != nullptr ? 1 : 0;
      row = row != nullptr ? row : none;
    } else {
      known += hashes[slot] == hash ? 1 : 0;
      row = either(hashes[slot] == hash, row, none);
    }
    __builtin_prefetch(rows[i] = row);
  };

  Probe probes[keys_ahead];
  const size_t lead = std::min(keys_ahead, keys.size());
  for (size_t i = 0; i < lead; ++i) probes[i] = start(i);
  size_t i = 0;
  for (; i + keys_ahead < keys.size(); ++i) {
    finish(i, std::exchange(probes[i % keys_ahead], start(i + keys_ahead)));
  }
  for (; i < keys.size(); ++i) finish(i, probes[i % keys_ahead]);
  return known;
}

class SlotTable::Cursor final : public RowCursor {
 public:
  explicit Cursor(const SlotTable& table) : table_(table) {}

  bool next() override {
    const SlotLayout& layout = table_.layout_;
    while (slot_ < layout.slots) {
      const uint64_t slot = slot_++;
      table_.check(slot);
      if (slot < layout.first || slot >= layout.end) continue;
      if (slot > layout.first && table_.hashes_[slot] == hash) continue;
      hash = table_.hashes_[slot];
      // Removed keys have no bytes, and act as rows of zeros.
      row = layout.row_bytes > 0 ? table_.rows_ + slot * layout.row_bytes : zeros();
      return true;
    }
    return false;
  }

 private:
  const SlotTable& table_;
  uint64_t slot_ = 0;
};

std::unique_ptr<RowCursor> SlotTable::cursor() const { return std::make_unique<Cursor>(*this); }

}  // namespace embertide
