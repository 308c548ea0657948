#pragma once

#include <string>
#include <vector>

namespace embertide {

struct ProductKernels;

// The instruction-set levels that this CPU can run, from the portable baseline up.
std::vector<std::string> supported_levels();

// Switches the whole process to one of them.
void use_level(const std::string& level);

// The products of bfloat16 factors that this CPU can run, from the slowest up.
std::vector<const ProductKernels*> supported_bfloat_products();
// The last of them, or null if it would be no faster than float32.
const ProductKernels* faster_bfloat_products();

}  // namespace embertide
