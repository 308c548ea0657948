#include "embertide/store/disk/fetcher.h"

#include <algorithm>

namespace embertide {

Fetcher::Candidates Fetcher::find_candidates(std::span<const KeyPart> parts) {
  Candidates candidates(parts.size());
  context_.threads.for_items(key_count(parts)).run(parts.size(), [&](size_t i) {
    if (parts[i].table->tiers().disk_keys > 0) add_candidates(parts[i], candidates[i]);
  });
  return candidates;
}

void Fetcher::add_candidates(const KeyPart& part, std::vector<Candidate>& found) {
  const DiskIndex& index = part.table->disk_index;
  const RowLog& log = part.table->tiers().log();
  std::vector<size_t> missing;
  for (size_t key = 0; key < part.keys.size(); ++key) {
    if (part.slots[key] == no_row) missing.push_back(key);
  }
  for (size_t i = 0; i < missing.size(); ++i) {
    if (i + 8 < missing.size()) index.prefetch(part.keys[missing[i + 8]]);
    index.find(part.keys[missing[i]], [&](Location location) {
      const RecordAddress address = log.address(location);
      Candidate candidate = {missing[i], location, address, nullptr, nullptr};
      for (auto hint = hints_.begin(); hint != hints_.end() && !candidate.record; ++hint) {
        candidate.record = hint->records->find(address);
        if (candidate.record != nullptr) candidate.hint = &*hint;
      }
      if (candidate.record == nullptr) candidate.record = log.buffered(address);
      found.push_back(candidate);
    });
  }
}

void Fetcher::hint(std::span<const KeyPart> parts) {
  // A hint has been served once most of it was taken, and is given up after a few more.
  constexpr size_t oldest = 6;
  size_t held = 0;
  for (Hint& hint : hints_) ++hint.age;
  std::erase_if(hints_, [](const Hint& hint) {
    const bool reading = hint.done.valid() && !is_ready(hint.done);
    return !reading && (2 * hint.taken > hint.records->size() || hint.age > oldest);
  });
  for (const Hint& hint : hints_) held += hint.records->bytes();

  // The budget pays for a copy of each of a batch's records, which hints may borrow.
  size_t room = context_.disk.lookahead_bytes();
  for (const KeyPart& part : parts) {
    room += part.keys.size() * part.table->tiers().log().format().bytes();
  }

  const Candidates candidates = find_candidates(parts);
  auto records = std::make_shared<ReadSet>();
  for (size_t i = 0; i < parts.size(); ++i) {
    for (const Candidate& candidate : candidates[i]) {
      if (candidate.hint != nullptr) continue;
      if (held + records->bytes() >= room) break;
      records->add(parts[i].table->tiers().log(), candidate.address);
    }
  }
  if (records->size() == 0) return;
  records->close();
  hints_.push_back({records, context_.disk.read_ahead(
                                 [records](BulkReader& reader) { records->read(reader); })});
}

void Fetcher::load(std::span<const KeyPart> parts, std::span<size_t> missing) {
  Candidates candidates = find_candidates(parts);
  if (std::ranges::all_of(candidates, &std::vector<Candidate>::empty)) return;
  ReadSet rest;
  read(parts, candidates, rest);
  ThreadPool& threads = context_.threads.for_items(key_count(parts));
  threads.run(parts.size(), [&](size_t i) { keep_matches(parts[i], candidates[i]); });

  std::vector<size_t> found(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) found[i] = candidates[i].size();
  fresh_.allocate(parts, found, context_.threads);
  fill_and_link(
      parts, threads, [&](size_t i) { copy_rows(parts[i], candidates[i], fresh_.of(i)); },
      [&](size_t i) { link_rows(parts[i], candidates[i]); });
  fresh_.admit(true, context_.steps);
  for (size_t i = 0; i < parts.size(); ++i) {
    parts[i].table->tiers().disk_keys -= found[i];
    missing[i] -= found[i];
    context_.disk.stats.disk_hits += found[i];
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
  for (std::vector<Candidate>& of_part : candidates) {
    for (Candidate& candidate : of_part) {
      if (candidate.record == nullptr) candidate.record = rest.find(candidate.address);
    }
  }
  wait_for_hints(candidates);
}

void Fetcher::wait_for_hints(const Candidates& candidates) {
  try {
    for (const std::vector<Candidate>& of_part : candidates) {
      for (const Candidate& candidate : of_part) {
        if (candidate.hint == nullptr) continue;
        if (candidate.hint->done.valid()) context_.disk.wait(candidate.hint->done);
        ++candidate.hint->taken;
      }
    }
  } catch (...) {
    hints_.clear();
    throw;
  }
}

void Fetcher::keep_matches(const KeyPart& part, std::vector<Candidate>& candidates) {
  std::erase_if(candidates, [&](const Candidate& candidate) {
    candidate.address.segment->check(candidate.record, candidate.address.number);
    return RecordFormat::header(candidate.record).key != part.keys[candidate.key];
  });
}

void Fetcher::copy_rows(const KeyPart& part, std::span<const Candidate> matches,
                        std::span<const Slot> slots) {
  RowPool& pool = part.table->pool();
  for (size_t i = 0; i < matches.size(); ++i) {
    if (i + 8 < matches.size()) pool.prefetch(slots[i + 8]);
    std::memcpy(pool.row(slots[i]), RecordFormat::values(matches[i].record),
                pool.width() * sizeof(float));
    pool.set_home(slots[i], matches[i].location);
    part.slots[matches[i].key] = slots[i];
  }
}

void Fetcher::link_rows(const KeyPart& part, std::span<const Candidate> matches) {
  Table& table = *part.table;
  for (size_t i = 0; i < matches.size(); ++i) {
    if (i + 8 < matches.size()) {
      table.index.prefetch(part.keys[matches[i + 8].key]);
      table.disk_index.prefetch(part.keys[matches[i + 8].key]);
    }
    RowHeader header = RecordFormat::header(matches[i].record);
    header.clean = 1;
    table.link(part.slots[matches[i].key], header);
    table.disk_index.erase(header.key, matches[i].location);
  }
}

}  // namespace embertide
