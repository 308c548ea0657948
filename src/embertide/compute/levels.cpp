#include "embertide/compute/levels.h"

#include <atomic>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "embertide/base/error.h"
#include "embertide/compute/kernels.h"

namespace embertide {

extern const Kernels baseline_kernels;
#if defined(__x86_64__)
extern const Kernels avx2_kernels;
extern const Kernels avx512_kernels;
#elif defined(__aarch64__)
extern const Kernels neon_kernels;
#endif

namespace {

#if defined(__x86_64__)
// Not every compiler's __builtin_cpu_supports knows it.
bool has_f16c() {
  unsigned features = 0;
  unsigned other = 0;
  return __get_cpuid(1, &other, &other, &features, &other) != 0 && (features & bit_F16C) != 0;
}
#endif

std::vector<const Kernels*> supported_kernels() {
  std::vector<const Kernels*> levels = {&baseline_kernels};
#if defined(__x86_64__)
  // These checks include the operating system's support for the wider registers.
  if (__builtin_cpu_supports("avx2") && has_f16c()) levels.push_back(&avx2_kernels);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")) {
    levels.push_back(&avx512_kernels);
  }
#elif defined(__aarch64__)
  levels.push_back(&neon_kernels);
#endif
  return levels;
}

std::atomic<const Kernels*>& current() {
  static std::atomic<const Kernels*> chosen{supported_kernels().back()};
  return chosen;
}

}  // namespace

const Kernels& kernels() { return *current().load(std::memory_order_relaxed); }

std::vector<std::string> supported_levels() {
  std::vector<std::string> names;
  for (const Kernels* level : supported_kernels()) names.emplace_back(level->level);
  return names;
}

void use_level(const std::string& level) {
  for (const Kernels* candidate : supported_kernels()) {
    if (level == candidate->level) {
      current() = candidate;
      return;
    }
  }
  invalid("this CPU cannot run kernel level ", in_quotes(level));
}

}  // namespace embertide
