#pragma once

#include <cstddef>
#include <string>

namespace embertide {

// The cores that this process may use, given its affinity mask and its control group's quota.
size_t usable_cores();

// The memory that this process could hold, with what it holds now, given what the machine has
// available and the limits of its control groups.
size_t usable_memory();

size_t resident_memory();

// The least room that this process's memory control group, or any above it, has left. It reads
// /proc and /sys under `root`.
size_t control_group_room(const std::string& root);

// From now on, free memory and a CPU quota count as shared by this many processes.
void share_machine(size_t processes);

}  // namespace embertide
