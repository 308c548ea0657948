#include "embertide/store/memory/device_tier.h"

#include "embertide/base/error.h"
#include "embertide/base/trace.h"

namespace embertide {
namespace {

// A slot's place is its entry's number from 1, or one of these.
constexpr uint32_t absent = 0;
constexpr uint32_t on_its_way_back = UINT32_MAX;

constexpr size_t values_at_once = size_t{1} << 20;  // when all rows come back
constexpr size_t rows_a_task = 512;

}  // namespace

DeviceTier::DeviceTier(Device& device, size_t bytes, ThreadPool& threads)
    : device_(device),
      threads_(threads),
      arena_(device),
      moves_(device, Stream::copy),
      updates_(device),
      overflows_(device) {
  const size_t free = device.free_memory();
  if (bytes > free) {
    invalid("the device memory of ", size_text(bytes), " is more than the ", size_text(free),
            " that is free on ", device.description());
  }
  arena_.allocate(bytes != 0 ? bytes : free / 2);
}

size_t DeviceTier::rows() const {
  size_t count = 0;
  for (const Region& region : regions_) {
    const std::span<const uint32_t> places = region.pool->device_places();
    for (uint32_t place = 0; const Entry& entry : region.entries)
      count += places[entry.slot] == ++place ? 1 : 0;
  }
  return count;
}

DeviceTier::Region& DeviceTier::region_of(RowPool& pool) {
  const auto found = std::ranges::find(regions_, &pool, &Region::pool);
  return found != regions_.end() ? *found : regions_.emplace_back(Region{.pool = &pool});
}

void DeviceTier::fit(std::span<const KeyPart> parts) {
  for (const KeyPart& part : parts) region_of(part.table->pool());
  std::vector<size_t> needs;
  bool fits = true;
  for (Region& region : regions_) {
    size_t& need = needs.emplace_back();
    for (const KeyPart& part : parts)
      need += &part.table->pool() == region.pool ? part.keys.size() : 0;
    fits &= need <= region.capacity;
  }
  if (!fits) share_out(std::move(needs));
}

// In proportion to the largest needs so far if those fit together, and otherwise to the present
// ones.
void DeviceTier::share_out(std::vector<size_t> needs) {
  const size_t room = arena_.size() / sizeof(float);
  const auto values = [this](const std::vector<size_t>& rows) {
    size_t total = 0;
    for (size_t i = 0; i < rows.size(); ++i) total += rows[i] * regions_[i].pool->width();
    return total;
  };
  if (values(needs) > room) {
    fail(ErrorKind::over_budget, "the device memory of ", size_text(arena_.size()),
         " cannot hold the rows of one batch, which need ",
         size_text(values(needs) * sizeof(float)));
  }
  std::vector<size_t> most = needs;
  for (size_t i = 0; i < most.size(); ++i) most[i] = std::max(most[i], regions_[i].most_needed);
  if (values(most) <= room) needs = most;

  for (Region& region : regions_) bring_back(*region.pool);
  device_.wait(moved_);
  device_.wait(device_.mark(Stream::compute));
  const double spare =
      static_cast<double>(room - values(needs)) / static_cast<double>(values(needs));
  float* next = arena_.floats();
  for (size_t i = 0; i < needs.size(); ++i) {
    Region& region = regions_[i];
    std::ranges::fill(region.pool->device_places(), absent);
    const auto more = static_cast<size_t>(static_cast<double>(needs[i]) * spare * (1 - 1e-9));
    const size_t capacity = std::min<size_t>(needs[i] + more, on_its_way_back - 1);
    region = {.pool = region.pool, .values = next, .capacity = capacity, .most_needed = needs[i]};
    next += capacity * region.pool->width();
  }
}

// Parts share no row, so threads may note what they like in the entries of their own.
void DeviceTier::each_part(std::span<const KeyPart> parts,
                           FunctionRef<void(size_t, Region&, std::span<const uint32_t>)> visit) {
  // Both calls may allocate, which the threads must not.
  for (const KeyPart& part : parts) region_of(part.table->pool()).pool->device_places();
  threads_.for_items(key_count(parts)).run(parts.size(), [&](size_t i) {
    RowPool& pool = parts[i].table->pool();
    visit(i, region_of(pool), pool.device_places());
  });
}

// Keeps the parts' rows that are here from being displaced, and lists the others as moving.
void DeviceTier::hold(std::span<const KeyPart> parts) {
  std::vector<std::vector<Slot>> missing(parts.size());
  std::vector<size_t> held(parts.size());
  each_part(parts, [&](size_t i, Region& region, std::span<const uint32_t> places) {
    std::vector<Slot> moving;
    size_t count = 0;
    for (const Slot slot : parts[i].slot_span()) {
      if (slot == no_row) continue;
      if (places[slot] == absent || places[slot] == on_its_way_back) {
        moving.push_back(slot);
        continue;
      }
      Entry& entry = region.entries[places[slot] - 1];
      count += std::exchange(entry.placing, placing_) != placing_ ? 1 : 0;
      entry.used = true;
    }
    missing[i] = std::move(moving);
    held[i] = count;
  });
  for (Region& region : regions_) region.moving.clear();
  for (size_t i = 0; i < parts.size(); ++i) {
    Region& region = region_of(parts[i].table->pool());
    region.moving.insert(region.moving.end(), missing[i].begin(), missing[i].end());
    region.held += held[i];
  }
}

void DeviceTier::place(std::span<const KeyPart> parts, bool use) {
  fit(parts);
  ++placing_;
  before_placing_ = device_.mark(Stream::compute);
  for (Region& region : regions_) region.held = 0;
  hold(parts);
  for (const Region& region : regions_) {
    stats_.hits += use ? region.held : 0;
    stats_.misses += use ? region.moving.size() : 0;
  }
  move_in();
  device_.wait(Stream::compute, moved_);
}

void DeviceTier::fetch_ahead(std::span<const KeyPart> parts) {
  hold(parts);
  for (Region& region : regions_) {
    region.moving.resize(std::min(region.moving.size(), region.capacity - region.held));
    stats_.fetched_ahead += region.moving.size();
  }
  move_in();
}

// A clock: an entry that was used since the hand last passed stays for another turn.
uint32_t DeviceTier::free_place(Region& region) const {
  if (region.entries.size() < region.capacity) {
    region.entries.emplace_back();
    return static_cast<uint32_t>(region.entries.size());
  }
  for (;;) {
    region.hand = region.hand % region.capacity + 1;
    Entry& entry = region.entries[region.hand - 1];
    if (entry.placing != placing_ && !std::exchange(entry.used, false))
      return static_cast<uint32_t>(region.hand);
  }
}

// Gives each moving row a place. Returns whether any row that loses one has changed.
bool DeviceTier::displace(Region& region) {
  const std::span<uint32_t> places = region.pool->device_places();
  bool any = false;
  for (size_t i = 0; i < region.moving.size(); ++i) {
    const uint32_t place = free_place(region);
    const Entry old = std::exchange(region.entries[place - 1], {placing_, region.moving[i]});
    const bool occupied = places[old.slot] == place;
    if (occupied) places[old.slot] = old.changed ? on_its_way_back : absent;
    region.landing.push_back(occupied && old.changed ? old.slot : no_row);
    any |= occupied && old.changed;
    places[region.moving[i]] = place;
    region.addresses.host[i] = region.row(place);
  }
  region.held += region.moving.size();
  if (!any) region.landing.clear();
  return any;
}

bool DeviceTier::any_moving() const {
  return std::ranges::any_of(regions_, [](const Region& each) { return !each.moving.empty(); });
}

// All that can fail in a move comes here, before any row has changed its place.
void DeviceTier::make_staging() {
  moves_.reset();
  for (Region& region : regions_) {
    region.addresses = moves_.make<float*>(region.moving.size());
    region.staged = moves_.make<float>(region.moving.size() * region.pool->width());
    region.landing.reserve(region.moving.size());
    const size_t entries = std::min(region.capacity, region.entries.size() + region.moving.size());
    if (entries > region.entries.capacity())
      region.entries.reserve(std::min(region.capacity, 2 * entries));
  }
}

void DeviceTier::start_move(Mark after, bool swap, bool returns) {
  moves_.send();
  device_.wait(Stream::copy, after);
  for (const Region& region : regions_) {
    const Matrix staged =
        packed_matrix(region.staged.device, region.moving.size(), region.pool->width());
    device_.stage_rows(region.addresses.device, staged, swap);
  }
  moved_ = returns ? moves_.receive() : device_.mark(Stream::copy);
}

void DeviceTier::move_in() {
  const Span span(Stage::device);
  if (!any_moving()) return;
  finish_move();
  make_staging();
  bool returns = false;
  bool reuses = false;  // places that have never had a row need not wait for the compute stream
  for (Region& region : regions_) {
    reuses |= region.entries.size() + region.moving.size() > region.capacity;
    const size_t width = region.pool->width();
    threads_.run_ranges(region.moving.size(), rows_a_task, [&](size_t begin, size_t end) {
      for (size_t i = begin; i < end; ++i) {
        std::copy_n(region.pool->row(region.moving[i]), width, region.staged.host + i * width);
      }
    });
    returns |= displace(region);
  }
  start_move(reuses ? before_placing_ : Mark{}, true, returns);
}

// A row that was removed on the way has lost its mark, and its slot may be another's by now.
void DeviceTier::finish_move() {
  const Span span(Stage::device);
  for (Region& region : regions_) {
    if (!region.landing.empty()) device_.wait(moved_);
    const std::span<uint32_t> places = region.pool->device_places();
    const size_t width = region.pool->width();
    std::atomic<uint64_t> landed = 0;
    threads_.run_ranges(region.landing.size(), rows_a_task, [&](size_t begin, size_t end) {
      uint64_t count = 0;
      for (size_t i = begin; i < end; ++i) {
        if (places[region.landing[i]] != on_its_way_back) continue;
        std::copy_n(region.staged.host + i * width, width, region.pool->row(region.landing[i]));
        places[region.landing[i]] = absent;
        ++count;
      }
      landed += count;
    });
    stats_.written_back += landed;
    region.landing.clear();
  }
}

void DeviceTier::start_bringing_back() {
  finish_move();
  for (Region& region : regions_) region.moving.clear();
}

void DeviceTier::want_back(RowPool& pool, std::span<const Slot> slots) {
  Region& region = region_of(pool);
  const std::span<const uint32_t> places = pool.device_places();
  for (const Slot slot : slots) {
    if (places[slot] != absent && region.entries[places[slot] - 1].changed)
      region.moving.push_back(slot);
  }
}

void DeviceTier::move_out() {
  const Span span(Stage::device);
  if (!any_moving()) return;
  make_staging();
  for (const Region& region : regions_) {
    const std::span<const uint32_t> places = region.pool->device_places();
    for (size_t i = 0; i < region.moving.size(); ++i)
      region.addresses.host[i] = region.row(places[region.moving[i]]);
  }
  start_move(device_.mark(Stream::compute), false, true);
  device_.wait(moved_);
  for (Region& region : regions_) {
    const std::span<const uint32_t> places = region.pool->device_places();
    const size_t width = region.pool->width();
    for (const float* row = region.staged.host; const Slot slot : region.moving) {
      std::copy_n(std::exchange(row, row + width), width, region.pool->row(slot));
      region.entries[places[slot] - 1].changed = false;
    }
    stats_.written_back += region.moving.size();
  }
}

void DeviceTier::bring_back(std::span<const KeyPart> parts, bool leave) {
  start_bringing_back();
  for (const KeyPart& part : parts) want_back(part.table->pool(), part.slot_span());
  move_out();
  for (const KeyPart& part : leave ? parts : parts.first(0)) {
    const std::span<uint32_t> places = part.table->pool().device_places();
    for (const Slot slot : part.slot_span()) places[slot] = absent;
  }
}

void DeviceTier::bring_back(RowPool& pool, std::span<const Slot> slots) {
  start_bringing_back();
  want_back(pool, slots);
  move_out();
}

void DeviceTier::bring_back(RowPool& pool) {
  const std::vector<Entry>& entries = region_of(pool).entries;
  std::vector<Slot> slots;
  finish_move();
  for (size_t i = 0; i < entries.size(); ++i) {
    if (pool.device_places()[entries[i].slot] == i + 1) slots.push_back(entries[i].slot);
    if (slots.size() * pool.width() >= values_at_once || i + 1 == entries.size()) {
      bring_back(pool, std::exchange(slots, {}));
    }
  }
}

void DeviceTier::find_rows(const KeyPart& part, float** rows) {
  const Region& region = region_of(part.table->pool());
  const std::span<const uint32_t> places = region.pool->device_places();
  for (const Slot slot : part.slot_span())
    *rows++ = slot != no_row ? region.row(places[slot]) : nullptr;
}

void DeviceTier::queue_step(std::span<const KeyPart> parts, std::span<const Update> updates,
                            const StepOnDevice& step, size_t* overflows) {
  updates_.reset();
  std::vector<DeviceRowUpdate> runs;
  std::vector<float**> lists;
  size_t items = 0;
  for (const KeyPart& part : parts) {
    const Table& table = *part.table;
    const Update& update = updates[table.number()];
    const Twin<float*> rows = updates_.make<float*>(part.keys.size());
    lists.push_back(rows.host);
    const std::span<const float> given = part.gradient_span();
    runs.push_back({items, table.dim(), update, rows.device,
                    step.gradients == Side::host ? updates_.put(given) : given.data(),
                    table.settings().layout.half() ? updates_.put(part.keys) : nullptr,
                    table.noise(), overflows != nullptr ? overflows + runs.size() : nullptr,
                    table.decays() ? updates_.put<float>({part.kept, part.keys.size()}) : nullptr});
    items += is_by_row(update.rule) ? part.keys.size() : given.size();
  }
  each_part(parts, [&](size_t i, Region& region, std::span<const uint32_t> places) {
    find_rows(parts[i], lists[i]);
    for (const Slot slot : parts[i].slot_span()) {
      if (slot != no_row && overflows == nullptr) region.entries[places[slot] - 1].changed = true;
    }
  });
  const Runs<DeviceRowUpdate> job = updates_.put(runs, items);
  updates_.send();
  device_.update_rows(job, step.verdict);
}

void DeviceTier::update(std::span<const KeyPart> parts, std::span<const Update> updates,
                        const StepOnDevice& step) {
  queue_step(parts, updates, step, nullptr);
}

std::vector<size_t> DeviceTier::find_overflow(std::span<const KeyPart> parts,
                                              std::span<const Update> updates, Side gradients) {
  overflows_.reset();
  const Twin<size_t> found = overflows_.make<size_t>(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) found.host[i] = parts[i].keys.size();
  overflows_.send();
  queue_step(parts, updates, {gradients}, found.device);
  device_.wait(overflows_.receive());
  return {found.host, found.host + parts.size()};
}

}  // namespace embertide
