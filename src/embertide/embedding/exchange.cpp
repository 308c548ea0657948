#include "embertide/embedding/exchange.h"

#include <bit>
#include <cstring>
#include <numeric>

#include "embertide/base/error.h"

namespace embertide {
namespace {

// A whole cache line, so that rows keep their alignment.
constexpr size_t note_values = 16;
static_assert(sizeof(Exchange::Note) <= note_values * sizeof(float));

struct RunHeader {
  uint32_t keys;
  uint16_t table;
  uint8_t check;      // of the table's name and rows, since its number may differ by mistake
  uint8_t sightings;  // 1 if the keys repeat earlier ones, only to be counted
};

uint8_t check_of(const Table& table) {
  return static_cast<uint8_t>(hash_text(table.name()) + table.dim() +
                              (table.settings().layout.half() ? 128 : 0));
}

// Where a run of one part goes in one parcel.
struct Run {
  size_t keys = 0;
  size_t sightings = 0;
  size_t next_key = 0;
  size_t next_sighting = 0;
  size_t next_value = 0;
};

size_t total(std::span<const int64_t> bytes, size_t each) {
  return static_cast<size_t>(std::reduce(bytes.begin(), bytes.end())) / each;
}

template <typename T>
void swap_parcels(Communicator& communicator, const Buffer<T>& sent,
                  std::span<const int64_t> sent_bytes, Buffer<T>& received,
                  std::span<const int64_t> received_bytes) {
  communicator
      .start_all_to_all({reinterpret_cast<const std::byte*>(sent.data()), sent_bytes},
                        {reinterpret_cast<std::byte*>(received.data()), received_bytes})
      ->wait();
}

// Appends how often each key occurs after its first time, as far as admission needs to know.
std::span<const uint32_t> count_sightings(const KeyPart& part, Buffer<uint32_t>& counts) {
  const std::span<uint32_t> own(counts.extend(part.keys.size()), part.keys.size());
  std::ranges::fill(own, UINT32_MAX);
  const size_t most = part.table->settings().min_count;
  for (const uint32_t id : part.ids) {
    uint32_t& count = own[id - part.first_key];
    count += count + 1 < most ? 1 : 0;
  }
  return own;
}

}  // namespace

void Exchange::route(std::span<const KeyPart> parts, size_t ranks, bool counted) {
  std::vector<Run> runs(parts.size() * ranks);
  std::vector<std::span<const uint32_t>> repeats(parts.size());
  sightings_.clear();
  if (counted) sightings_.reserve(key_count(parts));
  for (size_t p = 0; p < parts.size(); ++p) {
    const KeyPart& part = parts[p];
    if (counted && part.table->counts != nullptr) repeats[p] = count_sightings(part, sightings_);
    for (size_t i = 0; i < part.keys.size(); ++i) {
      part.slots[i] = static_cast<Slot>(owner_of(part.keys[i], ranks));
      Run& run = runs[p * ranks + part.slots[i]];
      ++run.keys;
      if (!repeats[p].empty()) run.sightings += repeats[p][i];
    }
  }

  asked_.keys.clear();
  asked_.key_bytes.clear();
  asked_.value_bytes.clear();
  size_t values = 0;
  const auto add_run = [this](const Table& table, size_t count, bool sightings) {
    asked_.keys.push_back(std::bit_cast<Key>(RunHeader{static_cast<uint32_t>(count), table.number(),
                                                       check_of(table), uint8_t{sightings}}));
    asked_.keys.extend(count);
    return asked_.keys.size() - count;
  };
  for (size_t rank = 0; rank < ranks; ++rank) {
    const size_t first_key = asked_.keys.size();
    const size_t first_value = std::exchange(values, values + note_values);
    for (size_t p = 0; p < parts.size(); ++p) {
      Run& run = runs[p * ranks + rank];
      run.next_key = add_run(*parts[p].table, run.keys, false);
      if (run.sightings > 0) run.next_sighting = add_run(*parts[p].table, run.sightings, true);
      run.next_value = std::exchange(values, values + run.keys * parts[p].table->dim());
    }
    asked_.key_bytes.push_back(
        static_cast<int64_t>((asked_.keys.size() - first_key) * sizeof(Key)));
    asked_.value_bytes.push_back(static_cast<int64_t>((values - first_value) * sizeof(float)));
  }
  if (values > UINT32_MAX) invalid("a process's batch needs at most ", UINT32_MAX, " row values");
  asked_.values.clear();
  asked_.values.resize(values);

  for (size_t p = 0; p < parts.size(); ++p) {
    const KeyPart& part = parts[p];
    const size_t dim = part.table->dim();
    for (size_t i = 0; i < part.keys.size(); ++i) {
      Run& run = runs[p * ranks + part.slots[i]];
      asked_.keys[run.next_key++] = part.keys[i];
      part.slots[i] = static_cast<Slot>(std::exchange(run.next_value, run.next_value + dim));
      if (repeats[p].empty()) continue;
      std::fill_n(asked_.keys.data() + run.next_sighting, repeats[p][i], part.keys[i]);
      run.next_sighting += repeats[p][i];
    }
  }
}

std::vector<uint64_t> Exchange::send_keys(Store& store, uint64_t tag) {
  struct Label {
    int64_t key_bytes, value_bytes;
    uint64_t tag;
  };
  Communicator& communicator = *store.communicator();
  std::vector<Label> labels;
  labels.reserve(communicator.ranks());
  for (size_t rank = 0; rank < communicator.ranks(); ++rank) {
    labels.push_back({asked_.key_bytes[rank], asked_.value_bytes[rank], tag});
  }
  std::vector<uint64_t> tags;
  owned_.key_bytes.clear();
  owned_.value_bytes.clear();
  for (const Label& label : communicator.swap_values(labels)) {
    owned_.key_bytes.push_back(label.key_bytes);
    owned_.value_bytes.push_back(label.value_bytes);
    tags.push_back(label.tag);
  }
  owned_.keys.clear();
  owned_.keys.resize(total(owned_.key_bytes, sizeof(Key)));
  owned_.values.clear();
  owned_.values.resize(total(owned_.value_bytes, sizeof(float)));
  swap_parcels(communicator, asked_.keys, asked_.key_bytes, owned_.keys, owned_.key_bytes);
  read_parcels(store);
  return tags;
}

void Exchange::read_parcels(Store& store) {
  const TableList& tables = store.context().tables;
  fields_.clear();
  served_.clear();
  const Key* next = owned_.keys.data();
  size_t value = 0;
  for (size_t rank = 0; rank < owned_.key_bytes.size(); ++rank) {
    const size_t count = static_cast<size_t>(owned_.key_bytes[rank]) / sizeof(Key);
    const Key* end = next + count;
    std::fill_n(owned_.values.data() + value, note_values, 0.0F);
    for (value += note_values; next < end; next += fields_.back().keys.size()) {
      const auto header = std::bit_cast<RunHeader>(*next++);
      Table* table = header.table < tables.size() ? tables[header.table] : nullptr;
      const size_t values =
          header.sightings == 0 && table != nullptr ? header.keys * table->dim() : 0;
      if (table == nullptr || header.check != check_of(*table) ||
          value + values > owned_.values.size()) {
        invalid("process ", rank, " has other tables than process ", store.communicator()->rank(),
                "; all must make the same ones, in the same order");
      }
      fields_.push_back({table, {next, header.keys}});
      served_.push_back(header.sightings == 0
                            ? packed_matrix(owned_.values.data() + value, header.keys, table->dim())
                            : Matrix{nullptr, header.keys, table->dim(), 0});
      value += values;
    }
  }
}

void Exchange::send_rows(Communicator& communicator) {
  swap_parcels(communicator, owned_.values, owned_.value_bytes, asked_.values, asked_.value_bytes);
}

std::vector<Exchange::Note> Exchange::send_gradients(Communicator& communicator,
                                                     std::span<const KeyPart> parts, float factor,
                                                     const Note& note) {
  for (const KeyPart& part : parts) {
    const size_t dim = part.table->dim();
    kernels().sparse.spread(packed_matrix(part.gradients, part.keys.size(), dim), factor,
                            part.slots, asked_.values.data());
  }
  for (size_t at = 0; const int64_t bytes : asked_.value_bytes) {
    std::memcpy(&asked_.values[at], &note, sizeof note);
    at += static_cast<size_t>(bytes) / sizeof(float);
  }
  swap_parcels(communicator, asked_.values, asked_.value_bytes, owned_.values, owned_.value_bytes);
  std::vector<Note> notes;
  for (size_t at = 0; const int64_t bytes : owned_.value_bytes) {
    std::memcpy(&notes.emplace_back(), &owned_.values[at], sizeof note);
    at += static_cast<size_t>(bytes) / sizeof(float);
  }
  return notes;
}

}  // namespace embertide
