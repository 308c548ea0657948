#include "embertide/compute/levels.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include <atomic>

#include "embertide/base/error.h"
#include "embertide/compute/kernels.h"

namespace embertide {

extern const Kernels baseline_kernels;
#if defined(__x86_64__)
extern const Kernels avx2_kernels;
extern const Kernels avx512_kernels;
extern const ProductKernels avx512_bfloat_products;
extern const ProductKernels amx_products;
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
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c())
    levels.push_back(&avx2_kernels);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")) {
    levels.push_back(&avx512_kernels);
  }
#elif defined(__aarch64__)
  levels.push_back(&neon_kernels);
#endif
  return levels;
}

#if defined(__x86_64__)
// Linux lets a process use the tiles only once it has asked.
bool can_use_amx() {
  constexpr unsigned bfloat_and_tiles = 1U << 22 | 1U << 24;
  constexpr int request_permission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr int tile_data = 18;
  unsigned other = 0;
  unsigned features = 0;
  __get_cpuid_count(7, 0, &other, &other, &other, &features);
  return (features & bfloat_and_tiles) == bfloat_and_tiles &&
         syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
}
#endif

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

std::vector<const ProductKernels*> supported_bfloat_products() {
  std::vector<const ProductKernels*> products;
#if defined(__x86_64__)
  if (supported_kernels().back() == &avx512_kernels && __builtin_cpu_supports("avx512bf16")) {
    products.push_back(&avx512_bfloat_products);
    if (can_use_amx()) products.push_back(&amx_products);
  }
#endif
  return products;
}

const ProductKernels* faster_bfloat_products() {
  const std::vector<const ProductKernels*> products = supported_bfloat_products();
#if defined(__x86_64__)
  // Intel's vector instruction does fewer multiply-adds a cycle than its two for float32.
  if (products.size() == 1 && __builtin_cpu_is("intel")) return nullptr;
#endif
  return products.empty() ? nullptr : products.back();
}

}  // namespace embertide
