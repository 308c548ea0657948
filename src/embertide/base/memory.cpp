#include "embertide/base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <new>

namespace embertide {
namespace {

constexpr size_t cache_line = 64;

// Sanitizers check heap blocks only.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr size_t smallest_mapping = size_t{64} << 20;
#else
constexpr size_t smallest_mapping = size_t{32} << 10;
#endif

size_t page_size() {
  static const auto bytes = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  return bytes;
}

char* map(size_t bytes) {
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (address == MAP_FAILED) throw std::bad_alloc();
  return static_cast<char*>(address);
}

// Huge pages survive a move only between addresses that are aligned to them.
char* map_aligned(size_t bytes) {
  if (bytes < huge_page) return map(bytes);
  char* start = map(bytes + huge_page);
  const auto address = reinterpret_cast<uintptr_t>(start);
  const size_t lead = round_up(address, huge_page) - address;
  if (lead > 0) munmap(start, lead);
  munmap(start + lead + bytes, huge_page - lead);
  return start + lead;
}

}  // namespace

Memory::~Memory() {
  if (size_ >= smallest_mapping) {
    munmap(data_, size_);
  } else {
    std::free(data_);
  }
}

std::vector<Memory> Memory::side_by_side(std::span<const size_t> sizes) {
  std::vector<Memory> blocks(sizes.size());
  size_t total = 0;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] < smallest_mapping) {
      blocks[i].grow(sizes[i], 0);
    } else {
      total += round_up(sizes[i], page_size());
    }
  }
  Memory all(total);
  std::byte* next = all.bytes();
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] < smallest_mapping) continue;
    blocks[i].size_ = round_up(sizes[i], page_size());
    blocks[i].data_ = std::exchange(next, next + blocks[i].size_);
  }
  all.data_ = nullptr;
  all.size_ = 0;
  return blocks;
}

void Memory::grow(size_t bytes, size_t keep) {
  if (bytes <= size_) return;
  if (bytes > SIZE_MAX / 2) throw std::bad_alloc();
  bytes = round_up(bytes, cache_line);
  const bool mapped = bytes >= smallest_mapping;
  if (mapped) bytes = round_up(bytes, page_size());

  Memory larger;
  const size_t alignment = bytes % disk_block == 0 ? disk_block : cache_line;
  larger.data_ = mapped ? map_aligned(bytes) : std::aligned_alloc(alignment, bytes);
  if (larger.data_ == nullptr) throw std::bad_alloc();
  larger.size_ = bytes;

  if (keep > 0 && size_ >= smallest_mapping &&
      mremap(data_, size_, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, larger.data_) != MAP_FAILED) {
    data_ = nullptr;
    size_ = 0;
  } else if (keep > 0) {
    std::memcpy(larger.data_, data_, keep);
  }
  // A hint: random access to rows is bound by page walks.
  if (bytes >= huge_page) madvise(larger.data_, bytes, MADV_HUGEPAGE);
  swap(larger);
}

void Memory::release_tail(size_t keep) {
  keep = round_up(keep, page_size());
  if (size_ >= smallest_mapping && keep < size_)
    madvise(bytes() + keep, size_ - keep, MADV_DONTNEED);
}

}  // namespace embertide
