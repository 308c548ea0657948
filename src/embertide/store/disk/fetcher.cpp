#include "embertide/store/disk/fetcher.h"

#include <algorithm>
#include <map>

#include "embertide/base/run_ahead.h"

namespace embertide {
namespace {

// How far ahead of its use memory is asked for.
constexpr size_t records_ahead = 8;

// Early rows displace others, so they get only a part of a pool.
size_t most_early_rows(const Tiers& tiers) { return tiers.limit() * 2 / 5; }

// The keys of some records, in parts.
class RecordKeys {
 public:
  RecordKeys(const StoreContext& context, const ReadSet& records, size_t begin, size_t end) {
    const size_t shares = std::min(
        std::bit_ceil(ceil_div(2 * context.threads.threads(), context.table_count)), shard_count);
    keys_.resize(context.tables.size() * shares);
    for (size_t place = begin; place < end; ++place) {
      if (place + records_ahead < end) prefetch_line(records.record(place + records_ahead));
      const RowHeader header = RecordFormat::header(records.record(place));
      keys_.at(header.table * shares + shard_of(header.key) % shares).push_back(header.key);
    }
    slots_.assign(end - begin, no_row);
    for (size_t i = 0, first = 0; i < keys_.size(); first += keys_[i++].size()) {
      if (keys_[i].empty()) continue;
      parts.push_back(
          {.table = context.tables[i / shares], .keys = keys_[i], .slots = &slots_[first]});
    }
  }

  std::vector<KeyPart> parts;

 private:
  std::vector<std::vector<Key>> keys_;
  std::vector<Slot> slots_;
};

}  // namespace

Fetcher::Candidates Fetcher::find_candidates(std::span<const KeyPart> parts) {
  Candidates candidates(parts.size());
  context_.threads.for_items(key_count(parts)).run(parts.size(), [&](size_t i) {
    if (parts[i].table->tiers().disk_keys > 0) add_candidates(parts[i], candidates[i]);
  });
  return candidates;
}

void Fetcher::add_candidates(const KeyPart& part, std::vector<Candidate>& found) {
  RowLog& log = part.table->tiers().log();
  found.reserve(static_cast<size_t>(std::ranges::count(part.slot_span(), no_row)));
  part.table->disk_index.find(part.keys, part.slots, [&](size_t key, Location location) {
    log.prefetch_page(location);
    log.wanted().prefetch(location);
    found.push_back({.key = key, .location = location});
  });
  for (Candidate& candidate : found) {
    candidate.address = log.address(candidate.location);
    for (auto hint = hints_.begin(); hint != hints_.end() && !candidate.record; ++hint) {
      candidate.record = hint->records->find(candidate.address);
      if (candidate.record != nullptr) candidate.hint = &*hint;
    }
    if (candidate.record == nullptr) candidate.record = log.buffered(candidate.address);
  }
}

// A hint has been served once most of it was taken, and is given up after a few more.
size_t Fetcher::retire_hints() {
  constexpr size_t oldest = 6;
  size_t held = 0;
  for (Hint& hint : hints_) {
    const bool busy = !hint.early.empty() || (hint.done.valid() && !is_ready(hint.done));
    const bool over = ++hint.age > oldest || 2 * hint.taken > hint.asked;
    if (over && !busy) spare_ = std::move(hint.records);
    if (hint.records) held += hint.records->bytes();
  }
  std::erase_if(hints_, [](const Hint& hint) { return !hint.records; });
  return held;
}

void Fetcher::hint(std::span<const KeyPart> parts) {
  // The budget pays for a copy of each of a batch's records, which hints may borrow.
  size_t all_room = context_.disk.lookahead_bytes();
  for (const KeyPart& part : parts) {
    all_room += part.keys.size() * part.table->tiers().log().format().bytes();
  }
  const size_t room = all_room - std::min(all_room, retire_hints());
  if (!spare_ || spare_->bytes() >= std::min(room, all_room / 2))
    spare_ = std::make_shared<ReadSet>();
  Hint hint = {.records = std::move(spare_)};
  ReadSet& records = *hint.records;
  records.clear();

  Candidates candidates = find_candidates(parts);
  for (size_t i = 0; i < parts.size(); ++i) {
    RowLog& log = parts[i].table->tiers().log();
    std::erase_if(candidates[i], [](const Candidate& candidate) { return candidate.hint; });
    for (const Candidate& candidate : candidates[i]) {
      if (records.bytes() >= room) break;
      records.add(log, candidate.address);
      log.wanted().take(candidate.location);
    }
  }
  hint.asked = records.size();
  if (hint.asked == 0) return;
  // Up to three hints are held at once.
  for (size_t i = 0; i < parts.size(); ++i) {
    add_neighbours(hint, parts[i].table->tiers(), candidates[i], std::min(room, all_room / 3));
  }
  records.close();
  hint.done = context_.disk.read_ahead(
      [shared = hint.records](BulkReader& reader) { shared->read(reader); });
  for (const auto& [tiers, count] : hints_.emplace_back(std::move(hint)).early) {
    tiers->coming_rows += count;
  }
}

void Fetcher::add_neighbours(Hint& hint, Tiers& tiers, std::span<const Candidate> candidates,
                             size_t most_bytes) {
  RowLog& log = tiers.log();
  if (log.wanted().empty()) return;
  ReadSet& records = *hint.records;
  size_t taken = tiers.early_rows + tiers.coming_rows;
  for (const auto& [owner, count] : hint.early) taken += owner == &tiers ? count : 0;
  const size_t before = records.size();
  const auto full = [&] {
    return records.filled_bytes() >= most_bytes ||
           taken + records.size() - before >= most_early_rows(tiers);
  };
  const size_t gap = BulkReader::longest_gap / log.format().bytes();
  for (const Candidate& candidate : candidates) {
    if (full()) break;
    if (candidate.record != nullptr) continue;
    log.wanted().take_around(candidate.location, gap, [&](Location location) {
      const RecordAddress address = log.address(location);
      // Live records have distinct keys, as a part must.
      if (!full() && address.segment->live.test(address.number)) records.add(log, address);
    });
  }
  if (records.size() > before) hint.early.emplace_back(&tiers, records.size() - before);
}

// If it failed, all hints are given up, so that the next call reads afresh.
void Fetcher::wait_for(Hint& hint) {
  if (!hint.done.valid()) return;
  try {
    context_.disk.wait(hint.done);
  } catch (...) {
    for (const Hint& each : hints_) {
      for (const auto& [tiers, count] : each.early) tiers->coming_rows -= count;
    }
    hints_.clear();
    throw;
  }
  context_.disk.stats.add(hint.records->counts());
}

void Fetcher::load_early() {
  for (Hint& hint : hints_) {
    if (hint.early.empty() || (hint.done.valid() && !is_ready(hint.done))) continue;
    wait_for(hint);
    load_early(hint);
  }
}

void Fetcher::load_early(Hint& hint) {
  std::map<Tiers*, size_t> counts;
  for (const auto& [tiers, count] : std::exchange(hint.early, {})) {
    tiers->coming_rows -= count;
    counts[tiers] += count;
  }
  for (const auto& [tiers, count] : counts) {
    // Its pool has shrunk since.
    if (count > tiers->limit() / 2) return;
  }
  for (const auto& [tiers, count] : counts) tiers->make_room(count, {});
  // A row may have moved since it was asked for, so its key is looked up like any other.
  const RecordKeys keys(context_, *hint.records, hint.asked, hint.records->size());
  Candidates candidates = find_candidates(keys.parts);
  for (std::vector<Candidate>& of_part : candidates) {
    std::erase_if(of_part, [&](const Candidate& candidate) { return candidate.hint != &hint; });
  }
  install(keys.parts, candidates, true);
}

void Fetcher::load(std::span<const KeyPart> parts, std::span<size_t> missing) {
  Candidates candidates = find_candidates(parts);
  if (std::ranges::all_of(candidates, &std::vector<Candidate>::empty)) return;
  ReadSet rest;
  read(parts, candidates, rest);
  install(parts, candidates, false);
  fresh_.admit(true, context_.steps);
  for (size_t i = 0; i < parts.size(); ++i) {
    missing[i] -= candidates[i].size();
    context_.disk.stats.disk_hits += candidates[i].size();
    context_.disk.stats.fetched_ahead += static_cast<size_t>(
        std::ranges::count_if(candidates[i], [](const Candidate& match) { return match.hint; }));
  }
}

// Gives every candidate its record.
void Fetcher::read(std::span<const KeyPart> parts, Candidates& candidates, ReadSet& rest) {
  for (size_t i = 0; i < parts.size(); ++i) {
    for (const Candidate& candidate : candidates[i]) {
      if (candidate.record == nullptr) rest.add(parts[i].table->tiers().log(), candidate.address);
    }
  }
  rest.close();
  if (rest.size() > 0) context_.disk.read_now([&](BulkReader& reader) { rest.read(reader); });
  context_.disk.stats.add(rest.counts());
  for (std::vector<Candidate>& of_part : candidates) {
    for (Candidate& candidate : of_part) {
      if (candidate.record == nullptr) candidate.record = rest.find(candidate.address);
      if (candidate.hint == nullptr) continue;
      wait_for(*candidate.hint);
      ++candidate.hint->taken;
    }
  }
}

void Fetcher::install(std::span<const KeyPart> parts, Candidates& candidates, bool early) {
  ThreadPool& threads = context_.threads.for_items(key_count(parts));
  threads.run(parts.size(), [&](size_t i) { keep_matches(parts[i], candidates[i]); });
  std::vector<size_t> found(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) found[i] = candidates[i].size();
  fresh_.allocate(parts, found, context_.threads);
  fill_and_link(
      parts, threads, [&](size_t i) { copy_rows(parts[i], candidates[i], fresh_.of(i)); },
      [&](size_t i) {
        link_rows(parts[i], candidates[i], early);
        parts[i].table->tiers().foresight().recall(fresh_.of(i), early);
      });
  for (size_t i = 0; i < parts.size(); ++i) {
    parts[i].table->tiers().disk_keys -= found[i];
    if (early) parts[i].table->tiers().early_rows += found[i];
  }
}

void Fetcher::keep_matches(const KeyPart& part, std::vector<Candidate>& candidates) {
  std::erase_if(candidates, [&](const Candidate& candidate) {
    return RecordFormat::header(candidate.record).key != part.keys[candidate.key];
  });
}

void Fetcher::copy_rows(const KeyPart& part, std::span<const Candidate> matches,
                        std::span<const Slot> slots) {
  RowPool& pool = part.table->pool();
  const size_t bytes = pool.width() * sizeof(float);
  const auto ask = [&](size_t i) {
    pool.prefetch(slots[i]);
    for (size_t at = 64; at < bytes + 64 && at <= 256; at += 64)
      prefetch_line(matches[i].record + at);
  };
  run_ahead(matches.size(), records_ahead, ask, [&](size_t i) {
    std::memcpy(pool.row(slots[i]), RecordFormat::values(matches[i].record), bytes);
    pool.set_home(slots[i], matches[i].location);
    part.slots[matches[i].key] = slots[i];
  });
}

void Fetcher::link_rows(const KeyPart& part, std::span<const Candidate> matches, bool early) {
  Table& table = *part.table;
  const auto ask = [&](size_t i) {
    table.index.prefetch(part.keys[matches[i].key]);
    table.disk_index.prefetch_to_change(part.keys[matches[i].key]);
  };
  run_ahead(matches.size(), records_ahead, ask, [&](size_t i) {
    const Slot slot = part.slots[matches[i].key];
    RowHeader header = RecordFormat::header(matches[i].record);
    header.clean = 1;
    header.early = early ? 1 : 0;
    table.link(slot, header);
    table.disk_index.erase(header.key, matches[i].location);
    table.tiers().log().wanted().take(matches[i].location);
  });
}

}  // namespace embertide
