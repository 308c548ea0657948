// Stands in for the back end in a build without it.

#include "embertide/base/error.h"
#include "embertide/cuda/open.h"

namespace embertide {

const char* device_kind() { return ""; }

size_t device_count() { return 0; }

std::vector<std::string> device_ids() { return {}; }

std::shared_ptr<Device> open_device(size_t /*index*/, Precision /*precision*/) {
  invalid("this build has no back end for devices");
}

}  // namespace embertide
