#include "embertide/base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <array>

#include "embertide/base/descriptor.h"

namespace embertide {

MappedFile::MappedFile(const std::string& path, Reading reading) {
  const Descriptor file(path, O_RDONLY | O_NONBLOCK);
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) fail_call("map", path);
  size_ = static_cast<size_t>(status.st_size);
  if (size_ == 0) return;
  data_ = ::mmap(nullptr, size_, PROT_READ, MAP_SHARED, file.get(), 0);
  if (data_ == MAP_FAILED) fail_call("map", path);
  constexpr std::array advice = {MADV_RANDOM, MADV_SEQUENTIAL, MADV_HUGEPAGE};
  ::madvise(data_, size_, advice[static_cast<size_t>(reading)]);
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) ::munmap(data_, size_);
}

void unmap_pages(std::span<const std::byte> bytes) {
  ::madvise(const_cast<std::byte*>(bytes.data()), bytes.size(), MADV_DONTNEED);
}

}  // namespace embertide
