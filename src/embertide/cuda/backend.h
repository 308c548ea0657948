#pragma once

// The Device. Its kernels are compiled by nvcc for a GPU, or by the host's compiler for an emulated
// one, and below it is a Runtime.

#include <exception>
#include <mutex>

#include "embertide/cuda/tape.h"
#include "embertide/nn/runner.h"

namespace embertide {

class Backend final : public NetworkDevice {
 public:
  explicit Backend(std::unique_ptr<Runtime> runtime);
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  ~Backend() override;

  std::string description() const override { return runtime_->description(); }
  size_t free_memory() override;
  void* allocate(size_t bytes, Space space) override;
  void release(void* memory, Space space) noexcept override;

  void copy(Stream stream, void* to, const void* from, size_t bytes, Side destination) override;
  void submit() override;
  Mark mark(Stream stream) override;
  void wait(Mark mark) override;
  void wait(Stream stream, Mark mark) override;
  void follow(uintptr_t foreign) override;
  void lead(uintptr_t foreign) override;
  void multiply(const Factor& a, const Factor& b, Matrix out, bool accumulate) override;

  // For launch.h. On the compute stream a kernel's parameter is the place of its arguments, and on
  // the copy stream the arguments themselves.
  void queue(Stream stream, Kernel kernel, size_t items, std::span<const std::byte> arguments);

  // In the .cu files.
  void copy_by_kernel(void* to, const void* from, size_t bytes);
  static Kernel any_kernel();
  void stage_rows(float* const* rows, Matrix staged, bool swap) override;
  void gather(const Runs<DeviceField>& job) override;
  void sum_gradients(const Runs<DeviceSums>& job) override;
  void update_rows(const Runs<DeviceRowUpdate>& job, const DeviceVerdict* verdict) override;
  void update_weights(const DeviceWeightUpdate& job) override;
  void add_losses(const DeviceLosses& job) override;
  void survey(const DeviceSurvey& job) override;
  void scale(const Runs<DeviceValues>& values, float factor, const DeviceVerdict* verdict) override;
  void copy_matrix(ConstMatrix in, Matrix out, bool accumulate) override;
  std::unique_ptr<Runner> make_runner(const Node& node) override;
  void add_loss(const std::string& name, const LossJob& job) override;

 private:
  class Entered;

  void submit_tape();
  void wait_for(Mark mark);

  std::unique_ptr<Runtime> runtime_;
  std::mutex mutex_;  // for release(), which any thread may call
  std::unique_ptr<Tape> tape_;
  std::exception_ptr failure_;  // of a release(), for the next call that can throw
  // Of the compute stream: the last mark that was recorded, the last that is known to have been
  // reached, and the last that the copy stream waits for.
  uint64_t submitted_ = 0;
  uint64_t reached_ = 0;
  uint64_t before_copies_ = 0;
  uint64_t copy_marks_ = 0;
};

}  // namespace embertide
