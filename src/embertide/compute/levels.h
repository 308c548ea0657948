#pragma once

#include <string>
#include <vector>

namespace embertide {

// The instruction-set levels that this CPU can run, from the portable baseline up.
std::vector<std::string> supported_levels();

// Switches the whole process to one of them.
void use_level(const std::string& level);

}  // namespace embertide
