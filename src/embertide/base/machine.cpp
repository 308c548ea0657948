#include "embertide/base/machine.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <thread>

namespace embertide {
namespace {

// The quota in cores, or 0 if there is none. Control groups write "max" (v2) or -1 (v1) for that.
double cpu_quota() {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : 0;
}

}  // namespace

size_t usable_cores() {
  size_t cores = std::thread::hardware_concurrency();
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) cores = static_cast<size_t>(CPU_COUNT(&mask));
  if (const double quota = cpu_quota(); quota > 0) {
    cores = std::min(cores, static_cast<size_t>(std::ceil(quota)));
  }
  return std::max<size_t>(cores, 1);
}

}  // namespace embertide
