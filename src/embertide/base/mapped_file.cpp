#include "embertide/base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "embertide/base/error.h"

namespace embertide {

MappedFile::MappedFile(const std::string& path, Reading reading) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status{};
  bool failed = descriptor < 0 || ::fstat(descriptor, &status) != 0;
  size_ = static_cast<size_t>(status.st_size);
  if (!failed && size_ > 0) {
    data_ = ::mmap(nullptr, size_, PROT_READ, MAP_SHARED, descriptor, 0);
    failed = data_ == MAP_FAILED;
  }
  const int code = errno;
  if (descriptor >= 0) ::close(descriptor);
  if (failed) {
    fail(code == ENOENT ? ErrorKind::not_found : ErrorKind::io, "cannot map ", path, ": ",
         std::generic_category().message(code));
  }
  constexpr std::array advice = {MADV_RANDOM, MADV_SEQUENTIAL, MADV_HUGEPAGE};
  if (size_ > 0) ::madvise(data_, size_, advice[static_cast<size_t>(reading)]);
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) ::munmap(data_, size_);
}

void unmap_pages(std::span<const std::byte> bytes) {
  ::madvise(const_cast<std::byte*>(bytes.data()), bytes.size(), MADV_DONTNEED);
}

}  // namespace embertide
