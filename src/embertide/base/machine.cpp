#include "embertide/base/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <fstream>
#include <optional>
#include <string>
#include <thread>

namespace embertide {
namespace {

std::atomic<size_t> sharers{1};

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

// The number after the word `name` in a file, or its first number if `name` is empty.
std::optional<size_t> read_number(const std::string& path, const std::string& name = "") {
  std::ifstream file(path);
  for (std::string word; !name.empty() && word != name;) {
    if (!(file >> word)) return std::nullopt;
  }
  size_t value = 0;
  return file >> value ? std::optional(value) : std::nullopt;
}

}  // namespace

size_t resident_memory() {
  size_t mapped = 0;
  size_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

size_t control_group_room(const std::string& root) {
  size_t room = SIZE_MAX;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool unified = line.starts_with("0::");
    if (!unified && line.find(":memory:") == std::string::npos) continue;
    const std::string mount = root + (unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory");
    for (std::string group = line.substr(line.find(':', line.find(':') + 1) + 1);;
         group.resize(group.rfind('/'))) {
      const std::string files = mount + group + "/memory.";
      if (const auto limit = read_number(files + (unified ? "max" : "limit_in_bytes"))) {
        const size_t held = read_number(files + "stat", unified ? "anon" : "total_rss").value_or(0);
        room = std::min(room, *limit - std::min(*limit, held));
      }
      if (group.find('/') == std::string::npos) break;
    }
  }
  return room;
}

void share_machine(size_t processes) { sharers = std::max<size_t>(processes, 1); }

size_t usable_memory() {
  const auto physical = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  const size_t available = read_number("/proc/meminfo", "MemAvailable:").value_or(physical / 1024);
  return std::min(available * 1024, control_group_room("")) / sharers + resident_memory();
}

size_t usable_cores() {
  size_t cores = std::thread::hardware_concurrency();
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) cores = static_cast<size_t>(CPU_COUNT(&mask));
  if (const double quota = cpu_quota(); quota > 0) {
    cores = std::min(cores, static_cast<size_t>(std::ceil(quota)) / sharers);
  }
  return std::max<size_t>(cores, 1);
}

}  // namespace embertide
