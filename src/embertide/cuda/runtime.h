#pragma once

// All that differs between a GPU and the emulated one: cuda_runtime.cpp or emulated_runtime.cpp.

#include "embertide/base/function_ref.h"
#include "embertide/cuda/open.h"

namespace embertide {

// A function of launch.h. It has one parameter, and covers its items with any number of blocks.
using Kernel = void (*)();
inline constexpr unsigned block_threads = 256;

// out = a b, or out += a b.
struct DeviceProduct {
  Factor a;
  Factor b;
  Matrix out;
  bool accumulate = false;
};

// A CUDA graph. It has the parameters of the calls that it was captured from, by value.
class Replay {
 public:
  virtual ~Replay() = default;
  // On the compute stream.
  virtual void start() = 0;
};

// One thread calls at a time, and only between enter() and leave(). That goes for a Replay too.
class Runtime {
 public:
  virtual ~Runtime() = default;

  // Makes this the calling thread's device, and returns what gives it the earlier one back.
  virtual void* enter() noexcept = 0;
  virtual void leave(void* earlier) noexcept = 0;

  virtual std::string description() const = 0;
  // Such as 86 for compute capability 8.6.
  virtual unsigned capability() const = 0;
  virtual bool has_code_for(Kernel kernel) = 0;

  virtual size_t free_memory() = 0;
  virtual void* allocate(size_t bytes, Space space) = 0;
  // First waits for all queued work.
  virtual void release(void* memory, Space space) noexcept = 0;
  // Throws if it can tell that the bytes are not in that space.
  virtual void check_space(const void* /*memory*/, size_t /*bytes*/, Space /*space*/) {}

  virtual void copy(Stream stream, void* to, const void* from, size_t bytes, Side destination) = 0;
  virtual void start(Stream stream, Kernel kernel, unsigned blocks,
                     std::span<const std::byte> parameter) = 0;
  virtual void multiply(const DeviceProduct& product) = 0;
  // Keeps what `work` queues on the compute stream, and runs none of it. Null if that fails.
  virtual std::unique_ptr<Replay> capture(FunctionRef<void()> work) = 0;

  // A stream's serials count up from 1.
  virtual void record(Stream stream, uint64_t serial) = 0;
  virtual void wait(Mark mark) = 0;
  virtual void wait(Stream stream, Mark mark) = 0;
  virtual void follow(uintptr_t foreign) = 0;
  virtual void lead(uintptr_t foreign) = 0;
};

// Throws unless a card of this compute capability can do products of that precision.
void check_capability(const std::string& card, unsigned capability, Precision precision);

std::unique_ptr<Runtime> open_runtime(size_t index, Precision precision);

// Only the emulated runtime counts this: the most terms that one thread has added in a row, of the
// kernels that this thread of the host has waited for.
inline thread_local size_t longest_serial_sum = 0;

inline void note_serial_sum(size_t terms) {
  if (terms > longest_serial_sum) longest_serial_sum = terms;
}

}  // namespace embertide
