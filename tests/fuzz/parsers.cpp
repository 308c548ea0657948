#include "embertide/compute/kernels.h"
#include "support/parser_checks.h"

namespace embertide {

// The fuzzer is built with this level alone.
extern const Kernels baseline_kernels;
const Kernels& kernels() { return baseline_kernels; }

}  // namespace embertide

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's entry point
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  embertide::check_records(bytes);
  embertide::check_packed(bytes);
  embertide::check_text(bytes);
  return 0;
}
