#pragma once

#include <deque>

#include "embertide/compute/device_memory.h"
#include "embertide/store/key_part.h"

namespace embertide {

// What a store with a device is told of a step.
struct StepOnDevice {
  Side gradients = Side::host;
  bool placed = false;                     // whether its parts are the last that were placed
  const DeviceVerdict* verdict = nullptr;  // on the device; see Device::update_rows
};

// A cache of hot rows, with their optimizer state, in a device's memory. A row there keeps its slot
// in RAM, with its key, age and place in the index. Only the values in RAM go out of date, and
// whoever reads them has them brought back first. The store's lock guards it.
class DeviceTier {
 public:
  struct Stats {
    uint64_t hits = 0;
    uint64_t misses = 0;
    uint64_t fetched_ahead = 0;
    uint64_t written_back = 0;
  };

  // Takes `bytes` of the device at once, or with 0 half of what is free.
  DeviceTier(Device& device, size_t bytes, ThreadPool& threads);

  size_t bytes() const { return arena_.size(); }
  size_t rows() const;
  const Stats& stats() const { return stats_; }

  // Shares the memory anew between the sizes of rows if the parts need that. Throws if they cannot
  // fit together.
  void fit(std::span<const KeyPart> parts);
  // Has the resolved parts' rows on the device for work that is queued on the compute stream before
  // the next such call. A `use` counts in the statistics.
  void place(std::span<const KeyPart> parts, bool use);
  // For a placed part: each key's row, or null. Threads may call it at once.
  void find_rows(const KeyPart& part, float** rows);
  // Starts to move rows in, as many as have room beside the placed ones, while the device computes.
  void fetch_ahead(std::span<const KeyPart> parts);
  // Queues the step of placed parts. `updates` is by table number.
  void update(std::span<const KeyPart> parts, std::span<const Update> updates,
              const StepOnDevice& step);
  // For such a step of rows of 16 bits: in each part, the place of a row that could not hold it, or
  // else the count of keys. It waits for the device.
  std::vector<size_t> find_overflow(std::span<const KeyPart> parts, std::span<const Update> updates,
                                    Side gradients);

  // Each makes the values in RAM current. With `leave`, the rows also leave the device, so that the
  // caller may change them.
  void bring_back(std::span<const KeyPart> parts, bool leave);
  void bring_back(RowPool& pool, std::span<const Slot> slots);
  void bring_back(RowPool& pool);

 private:
  struct Entry {
    uint64_t placing = 0;  // the last that wanted it
    Slot slot = no_row;    // it is empty unless that slot's place is this
    bool used = false;
    bool changed = false;
  };
  // The rows of one pool.
  struct Region {
    RowPool* pool = nullptr;
    float* values = nullptr;
    size_t capacity = 0;
    size_t most_needed = 0;
    size_t held = 0;  // entries that the present placing wants
    size_t hand = 0;
    std::vector<Entry> entries;
    // Of the move under way: the rows that it is for, and those that will land in RAM.
    std::vector<Slot> moving;
    std::vector<Slot> landing;
    Twin<float*> addresses;
    Twin<float> staged;

    float* row(uint32_t place) const { return values + (place - 1) * pool->width(); }
  };

  Region& region_of(RowPool& pool);
  void share_out(std::vector<size_t> needs);
  void each_part(std::span<const KeyPart> parts,
                 FunctionRef<void(size_t, Region&, std::span<const uint32_t>)> visit);
  void hold(std::span<const KeyPart> parts);
  uint32_t free_place(Region& region) const;
  bool displace(Region& region);
  bool any_moving() const;
  void want_back(RowPool& pool, std::span<const Slot> slots);
  void make_staging();
  void start_move(Mark after, bool swap, bool returns);
  void move_in();
  void move_out();
  void finish_move();
  void start_bringing_back();
  void queue_step(std::span<const KeyPart> parts, std::span<const Update> updates,
                  const StepOnDevice& step, size_t* overflows);

  Device& device_;
  ThreadPool& threads_;
  DeviceMemory arena_;
  Parcel moves_;
  Parcel updates_;
  Parcel overflows_;
  std::deque<Region> regions_;
  uint64_t placing_ = 1;
  Mark before_placing_;  // nothing after it uses a row that the present placing does not hold
  Mark moved_;
  Stats stats_;
};

}  // namespace embertide
