// All that only a GPU can run: memory, streams, events and cuBLAS.

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <array>
#include <bit>

#include "embertide/base/error.h"
#include "embertide/cuda/backend.h"
#include "embertide/cuda/open.h"

namespace embertide {
namespace {

constexpr size_t blas_workspace_bytes = size_t{32} << 20;  // what cuBLAS asks for on Hopper
constexpr size_t events_a_stream = 32;

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or Thrust would take it for a failure of its next launch
  fail(status == cudaErrorMemoryAllocation ? ErrorKind::over_budget : ErrorKind::io, "CUDA cannot ",
       action, ": ", cudaGetErrorString(status));
}

void check(cublasStatus_t status, const char* action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(ErrorKind::io, "cuBLAS cannot ", action, ": ", cublasGetStatusString(status));
}

template <auto destroy>
struct Destroy {
  void operator()(auto* handle) const { destroy(handle); }
};
template <typename Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<destroy>>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;

Event new_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "make an event");
  return Event(event);
}

// Marks take the events in turn. One that has been taken again stands for a later point.
struct Queue {
  Owned<cudaStream_t, cudaStreamDestroy> stream;
  std::array<Event, events_a_stream> events;
  uint64_t marks = 0;

  cudaEvent_t event(uint64_t serial) const { return events[serial % events_a_stream].get(); }
};

class CudaDevice final : public Backend {
 public:
  CudaDevice(int index, Precision precision) : index_(index), precision_(precision) {
    select();
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index), "describe the GPU");
    description_ = cat("cuda:", index, " (", properties.name, ")");
    for (Queue& queue : queues_) {
      cudaStream_t stream = nullptr;
      check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "make a stream");
      queue.stream.reset(stream);
      for (Event& event : queue.events) event = new_event();
    }
    foreign_ = new_event();
    workspace_.reset(allocate(blas_workspace_bytes, Space::device));
    cublasHandle_t blas = nullptr;
    check(cublasCreate(&blas), "start");
    blas_.reset(blas);
    // In this order, since setting the stream resets the workspace.
    check(cublasSetStream(blas, stream(Stream::compute)), "take its stream");
    check(cublasSetWorkspace(blas, workspace_.get(), blas_workspace_bytes), "take its workspace");
  }
  ~CudaDevice() override { drain(); }

  std::string description() const override { return description_; }

  size_t free_memory() override {
    select();
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "measure the GPU's memory");
    return free;
  }

  void* allocate(size_t bytes, Space space) override {
    select();
    void* memory = nullptr;
    const bool pinned = space == Space::pinned;
    check(pinned ? cudaHostAlloc(&memory, bytes, cudaHostAllocDefault) : cudaMalloc(&memory, bytes),
          cat("allocate ", size_text(bytes), pinned ? " of pinned memory" : " on the GPU").c_str());
    return memory;
  }

  void release(void* memory, Space space) noexcept override {
    drain();
    space == Space::pinned ? cudaFreeHost(memory) : cudaFree(memory);
  }

  void copy(Stream on, void* to, const void* from, size_t bytes, Side destination) override {
    const auto kind = destination == Side::device ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
    check(cudaMemcpyAsync(to, from, bytes, kind, stream(on)), "copy");
  }

  Mark mark(Stream on) override {
    Queue& own = queue(on);
    check(cudaEventRecord(own.event(own.marks + 1), stream(on)), "mark a stream");
    return {on, ++own.marks};
  }

  void wait(Mark mark) override {
    if (mark.serial != 0) check(cudaEventSynchronize(event(mark)), "finish its work");
  }

  void wait(Stream on, Mark mark) override {
    if (mark.serial != 0) check(cudaStreamWaitEvent(stream(on), event(mark), 0), "join streams");
  }

  void follow(uintptr_t foreign) override {
    cudaStream_t own = stream(Stream::compute);
    order(std::bit_cast<cudaStream_t>(foreign), own);
  }
  void lead(uintptr_t foreign) override {
    order(stream(Stream::compute), std::bit_cast<cudaStream_t>(foreign));
  }

  void* native(Stream on) override { return stream(on); }

  // To cuBLAS, which is column-major, each matrix is its transpose. So it computes out' = b' a'.
  void multiply(const Factor& a, const Factor& b, Matrix out, bool accumulate) override {
    const ProductTally tallied(out, a.cols());
    constexpr std::array computations = {CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F_FAST_TF32,
                                         CUBLAS_COMPUTE_32F_FAST_16BF};
    const auto layout = [](const Factor& each) {
      return each.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    };
    const auto size = [](size_t count) { return static_cast<int>(count); };
    const float one = 1;
    const float kept = accumulate ? 1 : 0;
    select();
    check(cublasGemmEx(blas_.get(), layout(b), layout(a), size(out.cols), size(out.rows),
                       size(a.cols()), &one, b.matrix.data, CUDA_R_32F, size(b.matrix.stride),
                       a.matrix.data, CUDA_R_32F, size(a.matrix.stride), &kept, out.data,
                       CUDA_R_32F, size(out.stride), computations[static_cast<size_t>(precision_)],
                       CUBLAS_GEMM_DEFAULT),
          "multiply");
  }

 private:
  // The current device is each thread's own, and any thread may call.
  void select() const { check(cudaSetDevice(index_), "use the GPU"); }
  Queue& queue(Stream on) { return queues_[static_cast<size_t>(on)]; }
  cudaEvent_t event(Mark mark) { return queue(mark.stream).event(mark.serial); }
  cudaStream_t stream(Stream on) {
    select();
    return queue(on).stream.get();
  }

  // A wait keeps the state that its event had then, so the event is free again at once.
  void order(cudaStream_t first, cudaStream_t second) {
    check(cudaEventRecord(foreign_.get(), first), "mark a stream");
    check(cudaStreamWaitEvent(second, foreign_.get(), 0), "join streams");
  }

  // An error of queued work is sticky, so a later call reports it.
  void drain() noexcept {
    cudaSetDevice(index_);
    for (const Queue& each : queues_) cudaStreamSynchronize(each.stream.get());
  }

  int index_;
  Precision precision_;
  std::string description_;
  std::array<Queue, 2> queues_;
  Event foreign_;
  Owned<void*, cudaFree> workspace_;
  Owned<cublasHandle_t, cublasDestroy> blas_;
};

}  // namespace

const char* device_kind() { return "cuda"; }

size_t device_count() {
  int count = 0;
  check(cudaGetDeviceCount(&count), "find a GPU");
  return static_cast<size_t>(count);
}

std::shared_ptr<Device> open_device(size_t index, Precision precision) {
  if (index >= device_count()) invalid("there is no GPU ", index, "; CUDA sees ", device_count());
  return std::make_shared<CudaDevice>(static_cast<int>(index), precision);
}

}  // namespace embertide
