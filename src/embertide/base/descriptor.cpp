#include "embertide/base/descriptor.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <system_error>

#include "embertide/base/error.h"

namespace embertide {
namespace {

// A large store holds one descriptor for each segment.
bool raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur == limit.rlim_max) return false;
  limit.rlim_cur = limit.rlim_max;
  return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

}  // namespace

void fail_call(const char* action, const std::string& path, int code) {
  fail(code == ENOENT ? ErrorKind::not_found : ErrorKind::io, "cannot ", action, " ", path, ": ",
       std::generic_category().message(code));
}

Descriptor::Descriptor(const std::string& path, int flags)
    : number_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
  if (number_ < 0 && errno == EMFILE && raise_descriptor_limit()) {
    number_ = ::open(path.c_str(), flags | O_CLOEXEC, 0666);
  }
  if (number_ < 0) fail_call((flags & O_CREAT) != 0 ? "create" : "open", path);
}

Descriptor::~Descriptor() { ::close(number_); }

}  // namespace embertide
