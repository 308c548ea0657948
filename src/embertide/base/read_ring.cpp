#include "embertide/base/read_ring.h"

#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <system_error>

#include "embertide/base/error.h"

namespace embertide {
namespace {

// IORING_SETUP_SINGLE_ISSUER and IORING_SETUP_DEFER_TASKRUN, of Linux 6.1, which older headers
// lack. Without them every read that ends wakes the thread, however many it is waiting for.
constexpr unsigned wake_once_flags = 1U << 12 | 1U << 13;

class Ring final : public ReadRing {
 public:
  Ring(unsigned depth, unsigned flags)
      : layout_{.flags = flags},
        descriptor_(static_cast<int>(syscall(__NR_io_uring_setup, depth, &layout_))) {
    // IORING_OP_READ came with the second of these features, in Linux 5.6.
    constexpr unsigned needed = IORING_FEAT_SINGLE_MMAP | IORING_FEAT_RW_CUR_POS;
    if (descriptor_ < 0 || (layout_.features & needed) != needed) return;
    rings_ = map(ring_bytes(), IORING_OFF_SQ_RING);
    entries_ = map(entry_bytes(), IORING_OFF_SQES);
  }
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring() override {
    if (rings_ != MAP_FAILED) munmap(rings_, ring_bytes());
    if (entries_ != MAP_FAILED) munmap(entries_, entry_bytes());
    if (descriptor_ >= 0) close(descriptor_);
  }

  // Some sandboxes allow a ring to be made, but not to be used.
  bool usable() const { return rings_ != MAP_FAILED && entries_ != MAP_FAILED && enter(0, 0) == 0; }

  // Saves pinning a page for each read. It is refused beyond the limit on locked memory.
  void try_to_register(std::span<std::byte> buffer) {
    const iovec whole = {buffer.data(), buffer.size()};
    registered_ =
        syscall(__NR_io_uring_register, descriptor_, IORING_REGISTER_BUFFERS, &whole, 1) == 0;
  }

  void queue(int descriptor, uint64_t offset, std::byte* out, size_t size, size_t tag) override {
    const std::atomic_ref tail(*at<unsigned>(layout_.sq_off.tail));
    const unsigned index = tail.load(std::memory_order_relaxed) % layout_.sq_entries;
    io_uring_sqe& entry = static_cast<io_uring_sqe*>(entries_)[index];
    entry = {};
    entry.opcode = registered_ ? IORING_OP_READ_FIXED : IORING_OP_READ;
    entry.fd = descriptor;
    entry.off = offset;
    entry.addr = reinterpret_cast<uintptr_t>(out);
    entry.len = static_cast<uint32_t>(size);
    entry.user_data = tag;
    at<unsigned>(layout_.sq_off.array)[index] = index;
    tail.store(tail.load(std::memory_order_relaxed) + 1, std::memory_order_release);
    ++queued_;
  }

  void collect(unsigned least, FunctionRef<void(size_t, int)> ended) override {
    const long submitted = enter(queued_, least);
    if (submitted < 0 && errno != EINTR && errno != EAGAIN && errno != EBUSY) {
      fail(ErrorKind::io, "io_uring failed: ", std::generic_category().message(errno));
    }
    queued_ -= static_cast<unsigned>(std::max(submitted, 0L));
    const std::atomic_ref head(*at<unsigned>(layout_.cq_off.head));
    const unsigned tail =
        std::atomic_ref(*at<unsigned>(layout_.cq_off.tail)).load(std::memory_order_acquire);
    for (unsigned next = head.load(std::memory_order_relaxed); next != tail;) {
      const io_uring_cqe& result = at<io_uring_cqe>(layout_.cq_off.cqes)[next % layout_.cq_entries];
      ended(result.user_data, result.res);
      head.store(++next, std::memory_order_release);
    }
  }

 private:
  size_t entry_bytes() const { return layout_.sq_entries * sizeof(io_uring_sqe); }
  size_t ring_bytes() const {
    return std::max(layout_.sq_off.array + layout_.sq_entries * sizeof(unsigned),
                    layout_.cq_off.cqes + layout_.cq_entries * sizeof(io_uring_cqe));
  }
  void* map(size_t bytes, off_t region) const {
    return mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, region);
  }
  template <typename T>
  T* at(size_t offset) const {
    return reinterpret_cast<T*>(static_cast<std::byte*>(rings_) + offset);
  }
  long enter(unsigned submit, unsigned least) const {
    return syscall(__NR_io_uring_enter, descriptor_, submit, least, IORING_ENTER_GETEVENTS, nullptr,
                   0);
  }

  io_uring_params layout_;
  int descriptor_;
  void* rings_ = MAP_FAILED;
  void* entries_ = MAP_FAILED;
  unsigned queued_ = 0;
  bool registered_ = false;
};

}  // namespace

std::unique_ptr<ReadRing> ReadRing::create(unsigned depth, std::span<std::byte> buffer,
                                           Users users) {
  for (const unsigned flags : {users == Users::this_thread ? wake_once_flags : 0U, 0U}) {
    auto ring = std::make_unique<Ring>(depth, flags);
    if (!ring->usable()) continue;
    ring->try_to_register(buffer);
    return ring;
  }
  return nullptr;
}

}  // namespace embertide
