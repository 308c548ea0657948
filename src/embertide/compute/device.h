#pragma once

// A GPU, as the engine sees it. `cuda/` implements this.

#include <atomic>
#include <memory>
#include <span>
#include <string>

#include "embertide/compute/blas.h"
#include "embertide/compute/device_jobs.h"

namespace embertide {

// Where a caller's values are, or are wanted.
enum class Side : uint8_t { host, device };

// Each runs its work in order, and at some time after the call that queued it. The compute stream's
// is gathered until submit(), or until something waits for it.
enum class Stream : uint8_t { compute, copy };

// A point in a stream's work. The default one has always been reached.
struct Mark {
  Stream stream = Stream::compute;
  uint64_t serial = 0;
  uint64_t computed = 0;  // the serial that the compute stream has reached by then
};

// The host cannot read the device's memory. Copies go between that and pinned memory alone.
enum class Space : uint8_t { device, pinned };

// A store's lock guards its device, except for release(). Only allocate(), release() and
// wait(Mark) block. No call changes the thread's current device. Kernels are queued on the compute
// stream, and their pointers are the device's.
class Device {
 public:
  struct Counts {
    std::atomic<uint64_t> launches{0};  // calls that start a kernel, a product, a copy or a graph
    std::atomic<uint64_t> replays{0};   // those that start a graph
    // Times that the host has waited for all of the compute stream's work, which leaves it idle.
    std::atomic<uint64_t> waits{0};
    std::atomic<uint64_t> allocations{0};
    std::atomic<uint64_t> bytes_to_host{0};
  };

  virtual ~Device() = default;

  virtual std::string description() const = 0;
  virtual size_t free_memory() = 0;
  virtual void* allocate(size_t bytes, Space space) = 0;
  // First waits for all queued work.
  virtual void release(void* memory, Space space) noexcept = 0;

  // Of whole words of 4 bytes.
  virtual void copy(Stream stream, void* to, const void* from, size_t bytes, Side destination) = 0;
  virtual void submit() = 0;
  virtual Mark mark(Stream stream) = 0;
  virtual void wait(Mark mark) = 0;
  virtual void wait(Stream stream, Mark mark) = 0;
  // With another library's stream: has the compute stream wait for all that is queued there, or
  // that one wait for the compute stream.
  virtual void follow(uintptr_t foreign) = 0;
  virtual void lead(uintptr_t foreign) = 0;

  // On the copy stream. Copies the `rows` to `staged`, and if `swap` is set, `staged` to them.
  virtual void stage_rows(float* const* rows, Matrix staged, bool swap) = 0;
  // out = a b, or out += a b. No dimension is 0.
  virtual void multiply(const Factor& a, const Factor& b, Matrix out, bool accumulate) = 0;
  virtual void gather(const Runs<DeviceField>& job) = 0;
  virtual void sum_gradients(const Runs<DeviceSums>& job) = 0;
  // Rows of floats may have a `verdict`. If that is a refusal, they only decay.
  virtual void update_rows(const Runs<DeviceRowUpdate>& job, const DeviceVerdict* verdict) = 0;
  virtual void update_weights(const DeviceWeightUpdate& job) = 0;
  virtual void add_losses(const DeviceLosses& job) = 0;
  virtual void survey(const DeviceSurvey& job) = 0;
  // By the factor, and by the verdict's too if there is one.
  virtual void scale(const Runs<DeviceValues>& values, float factor,
                     const DeviceVerdict* verdict) = 0;
  // out = in, or out += in.
  virtual void copy_matrix(ConstMatrix in, Matrix out, bool accumulate) = 0;

  Counts counts;
};

}  // namespace embertide
