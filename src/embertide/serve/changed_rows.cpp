#include "embertide/serve/changed_rows.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <deque>
#include <random>

#include "embertide/base/memory.h"
#include "embertide/serve/slot_table.h"

namespace embertide {
namespace {

constexpr size_t line_shards = 64;
constexpr size_t rows_at_once = 32;  // whose cache misses overlap
constexpr size_t least_chunk_bytes = 4096;
constexpr uint64_t being_followed = UINT64_MAX;

// Keys that were chosen to crowd one place of an export do not crowd one here.
uint64_t new_salt() {
  std::random_device entropy;
  return uint64_t{entropy()} << 32 | entropy();
}

}  // namespace

// The row's bytes follow it.
struct ChangedRows::Version {
  uint64_t number : 63;
  uint64_t removed : 1;
  const Version* older;
};

struct ChangedRows::Entry {
  Key key = 0;
  std::atomic<Version*> newest = nullptr;  // null in a free entry, and set after the key
};

struct ChangedRows::Shard {
  explicit Shard(size_t size)
      : memory(size * sizeof(Entry)), entries(static_cast<Entry*>(memory.data()), size) {
    std::uninitialized_default_construct(entries.begin(), entries.end());
  }

  size_t home(uint64_t hash) const {
    return static_cast<size_t>(
        __extension__ static_cast<unsigned __int128>(hash) * entries.size() >> 64);
  }
  // The key's, or null. Then `place` is that of the free one where it belongs.
  Entry* find(Key key, size_t& place) {
    for (;; place = place + 1 < entries.size() ? place + 1 : 0) {
      if (entries[place].newest.load(std::memory_order_acquire) == nullptr) return nullptr;
      if (entries[place].key == key) return &entries[place];
    }
  }
  void insert(Key key, uint64_t hash, Version* version) {
    size_t place = home(hash);
    find(key, place);
    entries[place].key = key;
    entries[place].newest.store(version, std::memory_order_release);
    ++used;
  }

  Memory memory;
  std::span<Entry> entries;
  size_t used = 0;
};

// Whoever has changed `last` to `being_followed` may change the rest.
struct ChangedRows::Line {
  struct Past {
    std::shared_ptr<std::atomic<bool>> gone;  // of a state
    std::vector<Version*> replaced;           // by the one after it
  };

  explicit Line(size_t bytes)
      : row_bytes(bytes), stride(sizeof(Version) + ceil_div(bytes, 8) * 8) {}

  void make_free(size_t count) {
    for (; !past.empty() && past.front().gone->load(std::memory_order_acquire); past.pop_front()) {
      free.insert(free.end(), past.front().replaced.begin(), past.front().replaced.end());
    }
    for (; free.size() < count; ++capacity) {
      // Large chunks get huge pages, and cost nothing until they are touched.
      if (unused.size() < stride) {
        chunks.emplace_back(std::max({least_chunk_bytes, stride, capacity * stride}));
        unused = {chunks.back().bytes(), chunks.back().size()};
      }
      free.push_back(new (unused.data()) Version);
      unused = unused.subspan(stride);
    }
  }

  const size_t row_bytes;
  const size_t stride;
  const uint64_t salt = new_salt();
  std::atomic<uint64_t> last = 0;  // the number of the one state that can be followed in place
  std::vector<Memory> chunks;
  std::span<std::byte> unused;  // of the last
  size_t capacity = 0;
  std::vector<Version*> free;
  std::deque<Past> past;
};

ChangedRows::ChangedRows(size_t row_bytes) : ChangedRows(std::make_shared<Line>(row_bytes), 0, {}) {
  // Their sizes span one doubling, so each delta meets the same share of their growth.
  for (size_t i = 0; i < line_shards; ++i) {
    const double size = 16 * std::exp2(static_cast<double>(i) / line_shards);
    shards_.push_back(std::make_shared<Shard>(static_cast<size_t>(size)));
  }
}

ChangedRows::ChangedRows(std::shared_ptr<Line> line, uint64_t number,
                         std::vector<std::shared_ptr<Shard>> shards)
    : line_(std::move(line)), number_(number), salt_(line_->salt), shards_(std::move(shards)) {}

ChangedRows::~ChangedRows() { gone_->store(true, std::memory_order_release); }

size_t ChangedRows::capacity() const { return line_->capacity; }

// Null if the key came with a later state.
const std::byte* ChangedRows::row_in(const Entry& entry) const {
  const Version* version = entry.newest.load(std::memory_order_acquire);
  while (version != nullptr && version->number > number_) version = version->older;
  if (version == nullptr) return nullptr;
  return version->removed ? SlotTable::zeros() : reinterpret_cast<const std::byte*>(version + 1);
}

void ChangedRows::overlay(std::span<const Key> keys, const std::byte** rows) const {
  for (size_t first = 0; first < keys.size(); first += rows_at_once) {
    const size_t count = std::min(rows_at_once, keys.size() - first);
    Shard* shards[rows_at_once];
    size_t places[rows_at_once];
    const Entry* found[rows_at_once];
    for (size_t i = 0; i < count; ++i) {
      const uint64_t hash = mix64(keys[first + i] ^ salt_);
      shards[i] = shards_[hash % line_shards].get();
      places[i] = shards[i]->home(hash);
      __builtin_prefetch(&shards[i]->entries[places[i]]);
    }
    for (size_t i = 0; i < count; ++i) {
      found[i] = shards[i]->find(keys[first + i], places[i]);
      if (found[i] != nullptr) __builtin_prefetch(found[i]->newest.load(std::memory_order_relaxed));
    }
    for (size_t i = 0; i < count; ++i) {
      const std::byte* row = found[i] != nullptr ? row_in(*found[i]) : nullptr;
      if (row != nullptr) __builtin_prefetch((rows[first + i] = row) + line_->row_bytes - 1);
    }
  }
}

class ChangedRows::Cursor final : public RowCursor {
 public:
  explicit Cursor(const ChangedRows& state) {
    for (const std::shared_ptr<Shard>& shard : state.shards_) {
      for (const Entry& entry : shard->entries) {
        if (const std::byte* own = state.row_in(entry)) rows_.emplace_back(mix64(entry.key), own);
      }
    }
    std::ranges::sort(rows_);
  }

  size_t size() const { return rows_.size(); }
  bool next() override {
    if (taken_ == rows_.size()) return false;
    std::tie(hash, row) = rows_[taken_++];
    return true;
  }

 private:
  std::vector<std::pair<uint64_t, const std::byte*>> rows_;
  size_t taken_ = 0;
};

std::unique_ptr<RowCursor> ChangedRows::cursor() const { return std::make_unique<Cursor>(*this); }

// If it throws, the line stays `being_followed`, and no state reads what was added.
std::shared_ptr<const ChangedRows> ChangedRows::after(RowCursor& rows, uint64_t count) const {
  if (uint64_t last = number_; !line_->last.compare_exchange_strong(last, being_followed)) {
    Cursor own(*this);
    return ChangedRows(line_->row_bytes).after(own, own.size())->after(rows, count);
  }
  const std::shared_ptr<ChangedRows> next(new ChangedRows(line_, number_ + 1, shards_));
  line_->make_free(count);
  line_->past.push_back({gone_, {}});
  next->add(rows, count, line_->past.back().replaced);
  line_->last = next->number_;
  return next;
}

void ChangedRows::add(RowCursor& rows, uint64_t count, std::vector<Version*>& replaced) {
  std::array<std::pair<Key, Version*>, rows_at_once> waiting;
  std::vector<Version*>& free = line_->free;
  for (size_t taken = rows_at_once; taken == rows_at_once;) {
    for (taken = 0; taken < rows_at_once && count > 0 && rows.next(); ++taken, --count) {
      Version* version = free.back();
      free.pop_back();
      if (free.size() > 8) __builtin_prefetch(free[free.size() - 8], 1);
      version->number = number_ & INT64_MAX;
      version->removed = rows.row == SlotTable::zeros();
      std::memcpy(version + 1, rows.row, line_->row_bytes);
      waiting[taken] = {unmix64(rows.hash), version};
      const uint64_t hash = mix64(waiting[taken].first ^ salt_);
      const Shard& shard = *shards_[hash % line_shards];
      __builtin_prefetch(&shard.entries[shard.home(hash)], 1);
    }
    for (const auto& [key, version] : std::span(waiting).first(taken)) link(key, version, replaced);
  }
}

void ChangedRows::link(Key key, Version* version, std::vector<Version*>& replaced) {
  const uint64_t hash = mix64(key ^ salt_);
  std::shared_ptr<Shard>& shard = shards_[hash % line_shards];
  size_t place = shard->home(hash);
  if (Entry* entry = shard->find(key, place)) {
    version->older = replaced.emplace_back(entry->newest.load(std::memory_order_relaxed));
    entry->newest.store(version, std::memory_order_release);
    return;
  }
  if (shard->used * 8 >= shard->entries.size() * 5) {
    auto grown = std::make_shared<Shard>(2 * shard->entries.size());
    for (const Entry& entry : shard->entries) {
      Version* newest = entry.newest.load(std::memory_order_relaxed);
      if (newest != nullptr) grown->insert(entry.key, mix64(entry.key ^ salt_), newest);
    }
    shard = std::move(grown);
  }
  version->older = nullptr;
  shard->insert(key, hash, version);
}

}  // namespace embertide
