#include "embertide/base/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <fstream>
#include <limits>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "embertide/base/error.h"

namespace embertide {
namespace {

std::atomic<size_t> sharers{1};

// The folders of this process's group and of all above it, in version 2 and in version 1. A
// container may see its own group as the root, and then the deeper ones do not exist.
std::vector<std::string> control_groups(const std::string& root, const std::string& controller) {
  const std::string top = root + "/sys/fs/cgroup";
  std::vector<std::string> folders = {top, cat(top, "/", controller)};
  std::ifstream lines(root + "/proc/self/cgroup");
  for (std::string id, names, group; std::getline(lines, id, ':') &&
                                     std::getline(lines, names, ':') &&
                                     std::getline(lines, group);) {
    if (!names.empty() && cat(",", names, ",").find(cat(",", controller, ",")) == std::string::npos)
      continue;
    for (group += '/'; group.starts_with('/');) {
      group.resize(group.rfind('/'));
      folders.push_back(cat(top, "/", names, group));
      // Controllers that are mounted together are also linked under each one's name.
      if (names.find(',') != std::string::npos) folders.push_back(cat(top, "/", controller, group));
    }
  }
  return folders;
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
  for (const std::string& group : control_groups(root, "memory")) {
    // Above memory.high a process is not killed, but throttled almost to a halt.
    for (const std::string_view name : {"max", "high", "limit_in_bytes"}) {
      const auto limit = read_number(cat(group, "/memory.", name));
      if (!limit) continue;
      const char* counter = name == "limit_in_bytes" ? "total_rss" : "anon";
      const size_t held = read_number(group + "/memory.stat", counter).value_or(0);
      room = std::min(room, *limit - std::min(*limit, held));
    }
  }
  return room;
}

double control_group_cores(const std::string& root) {
  double cores = std::numeric_limits<double>::max();
  for (const std::string& group : control_groups(root, "cpu")) {
    // No quota is "max" in version 2, and -1 in version 1.
    double quota = 0;
    double period = 0;
    if (!(std::ifstream(group + "/cpu.max") >> quota >> period)) {
      std::ifstream(group + "/cpu.cfs_quota_us") >> quota;
      std::ifstream(group + "/cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) cores = std::min(cores, quota / period);
  }
  return cores;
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
  const double quota = std::ceil(control_group_cores("")) / static_cast<double>(sharers);
  if (quota < static_cast<double>(cores)) cores = static_cast<size_t>(quota);
  return std::max<size_t>(cores, 1);
}

}  // namespace embertide
