#include "embertide/store/spelling/spellings.h"

#include <bit>

namespace embertide {
namespace {

constexpr size_t alike_runs = 8;  // are merged, if none is 4 times another
constexpr size_t most_merged_runs = 16;
constexpr size_t merging_bytes = (most_merged_runs + 2) * spelling_block_bytes;

uint64_t new_keeper_id() {
  static std::atomic<uint64_t> last{0};
  return ++last;
}

// Never 0, which stands for none.
uint64_t spelling_mark(uint64_t feature, Key key) {
  return std::max<uint64_t>(substream(feature, key), 1);
}

}  // namespace

size_t Spellings::bytes_within(size_t budget) {
  return merging_bytes + std::clamp(budget / 32, size_t{192} << 10, size_t{24} << 20);
}

Spellings::Spellings(DiskOptions disk, size_t bytes, SpellingRuns runs)
    : disk_(std::move(disk)),
      id_(new_keeper_id()),
      part_bytes_(std::max<size_t>((bytes - std::min(bytes, merging_bytes)) / 3, 1024)),
      recent_(std::bit_floor(part_bytes_ / sizeof(uint64_t))),
      runs_(std::move(runs)) {
  entries_.reserve(part_bytes_ / sizeof(Entry));
  letters_.reserve(part_bytes_);
}

std::atomic<uint64_t>& Spellings::recent(uint64_t mark) const {
  return recent_[mark & (recent_.size() - 1)];
}

// A mark is set only once a save would find its id.
bool Spellings::has(uint64_t feature, Key key) const {
  const uint64_t mark = spelling_mark(feature, key);
  return recent(mark).load(std::memory_order_acquire) == mark;
}

void Spellings::add(const std::string& feature, const SpelledIds& ids) {
  const uint64_t name = hash_text(feature);
  std::unique_lock lock(mutex_);
  const auto place =
      static_cast<uint32_t>(std::ranges::find(features_, feature) - features_.begin());
  if (place == features_.size()) features_.push_back(feature);
  bool wrote = false;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (has(name, ids.key(i))) continue;
    const std::string_view text = ids.text(i);
    if ((entries_.size() + 1) * sizeof(Entry) > part_bytes_ ||
        letters_.size() + text.size() > part_bytes_) {
      write_buffer();
      wrote = true;
    }
    const auto start = static_cast<uint32_t>(letters_.size());
    letters_.append(text);
    entries_.push_back({mix64(ids.key(i)), place, start, text.size()});
    const uint64_t mark = spelling_mark(name, ids.key(i));
    recent(mark).store(mark, std::memory_order_release);
  }
  if (wrote) merge(lock);
}

std::shared_ptr<SpellingRun> Spellings::new_run() {
  if (!folder_) folder_ = SpillFolder::open(*disk_.files, disk_.path, disk_.rank, disk_.ranks);
  return std::make_shared<SpellingRun>(*disk_.files, folder_);
}

void Spellings::write_buffer() {
  if (entries_.empty()) return;
  std::ranges::sort(entries_, {}, [](const Entry& e) { return std::pair(e.feature, e.hash); });
  std::shared_ptr<SpellingRun> run = new_run();
  SpellingWriter writer(*run);
  for (size_t i = 0; i < entries_.size(); ++i) {
    const Entry& entry = entries_[i];
    const bool last = i + 1 == entries_.size() || entries_[i + 1].feature != entry.feature;
    if (last || entries_[i + 1].hash != entry.hash)
      writer.add(entry.hash, {letters_.data() + entry.start, entry.length});
    if (last) writer.end_feature(features_[entry.feature]);
  }
  writer.finish();
  runs_.push_back(std::move(run));
  entries_.clear();
  letters_.clear();
}

// Merging runs that are alike bounds their number. Merging all, once the largest is only half,
// bounds the room that repeats take, as those of a second epoch.
SpellingRuns Spellings::runs_to_merge() {
  std::ranges::sort(runs_, {}, [](const auto& run) { return run->bytes; });
  const auto some = [&](size_t first, size_t count) {
    const auto part = std::span(runs_).subspan(first, count);
    return SpellingRuns(part.begin(), part.end());
  };
  uint64_t total = 0;
  for (const auto& run : runs_) total += run->bytes;
  if (runs_.size() > 1 && total >= 2 * runs_.back()->bytes)
    return some(0, std::min(runs_.size(), most_merged_runs));
  for (size_t first = 0; first + alike_runs <= runs_.size(); ++first) {
    if (runs_[first + alike_runs - 1]->bytes < 4 * runs_[first]->bytes)
      return some(first, alike_runs);
  }
  return {};
}

// Without the lock, so that other readers and a save go on meanwhile.
void Spellings::merge(std::unique_lock<ForkAwareMutex>& lock) {
  while (!merging_) {
    const SpellingRuns old = runs_to_merge();
    if (old.empty()) return;
    std::shared_ptr<SpellingRun> merged = new_run();
    std::exception_ptr failure;
    merging_ = true;
    lock.unlock();
    try {
      merge_spellings(old, *merged);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    merging_ = false;
    if (failure) std::rethrow_exception(failure);
    std::erase_if(runs_, [&](const auto& run) { return std::ranges::count(old, run) > 0; });
    runs_.push_back(std::move(merged));
  }
}

Json Spellings::save(FolderWriter& folder) {
  std::unique_lock lock(mutex_);
  write_buffer();
  // Frequent saves may keep the buffer from ever filling.
  if (runs_.size() > most_merged_runs) merge(lock);
  std::vector<Json> entries;
  entries.reserve(runs_.size());
  for (const auto& run : runs_) entries.push_back(run->include_in(folder));
  return Json::object({{"version", spellings_version}, {"runs", Json::array(entries)}});
}

}  // namespace embertide
