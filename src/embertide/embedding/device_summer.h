#pragma once

#include "embertide/embedding/key_sums.h"

namespace embertide {

// Sums gradients that are on a device, with the bits that the host would give. The host only says
// which terms each sum has. There is a launch for each level of the trees, whatever the number of
// lookups.
class DeviceSummer {
 public:
  struct Job {
    PackedLookup* lookup = nullptr;
    KeySums* sums = nullptr;
    std::span<const ConstMatrix> gradients;
  };

  DeviceSummer(Device& device, ThreadPool& threads)
      : device_(device), threads_(threads), plans_(device), results_(device) {}

  // Queues the sums, and points the parts at them.
  void sum(std::span<const Job> jobs);
  // Moves the jobs' sums to the host, and points the parts there. It waits for the device.
  void bring_to_host(std::span<const Job> jobs);
  // Copies of matrices on the device, which last until the next call. It waits too.
  std::vector<ConstMatrix> copies_on_host(std::span<const ConstMatrix> matrices);

 private:
  // One part's terms, sorted by key.
  struct Sorted {
    const Job* job = nullptr;
    size_t part = 0;
    Twin<TermRange> ranges;  // by key; empty for one with several runs
    Twin<const float*> terms;
    Twin<float> scales;
    std::vector<TermRange> runs;
    // Of each key that has several: its place, and their numbers.
    std::vector<std::pair<uint32_t, std::vector<uint32_t>>> hot;
  };
  struct Level {
    std::vector<DeviceSums> sums;
    size_t items = 0;
  };

  Sorted make_room(const Job& job, size_t part);
  static void sort_terms(Sorted& sorted);
  void plan(const Job& job, size_t values, std::span<const Sorted> parts);
  float* plan_tree(std::vector<const float*> terms, std::span<float> sum, float* room);
  void add(size_t level, DeviceSums sums, size_t count);

  Device& device_;
  ThreadPool& threads_;
  Parcel plans_;
  Parcel results_;
  std::vector<Level> levels_;
};

}  // namespace embertide
