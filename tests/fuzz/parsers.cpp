#include "support/parser_checks.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's entry point
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  embertide::check_records(bytes);
  embertide::check_packed(bytes);
  embertide::check_text(bytes);
  return 0;
}
