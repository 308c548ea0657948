#pragma once

#include <cstddef>
#include <string>

namespace embertide {

// The cores that this process may use, given its affinity mask and its control groups' quotas.
size_t usable_cores();

// The memory that this process could hold, with what it holds now, given what the machine has
// available and the limits of its control groups.
size_t usable_memory();

size_t resident_memory();

// The tightest limits of this process's control groups and of those above them, from /proc and /sys
// under `root`: the memory that is left, and the CPU quota in cores. With none, the type's largest.
size_t control_group_room(const std::string& root);
double control_group_cores(const std::string& root);

// From now on, free memory and a CPU quota count as shared by this many processes.
void share_machine(size_t processes);

}  // namespace embertide
