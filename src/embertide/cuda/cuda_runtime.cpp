// All that only a GPU can run: memory, streams, events, graphs and cuBLAS.

#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <array>
#include <bit>
#include <optional>

#include "embertide/base/error.h"
#include "embertide/cuda/runtime.h"

namespace embertide {
namespace {

constexpr size_t blas_workspace_bytes = size_t{32} << 20;  // what cuBLAS asks for on Hopper
constexpr size_t events_a_stream = 32;

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or a later call would report it again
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

// Is not linked, so that the module loads on a machine without a driver.
struct Driver {
  static const Driver& get() {
    static const Driver driver;
    return driver;
  }
  template <typename Function>
  Function* find(const char* name) const {
    void* found = library != nullptr ? dlsym(library, name) : nullptr;
    if (found == nullptr) fail(ErrorKind::io, "NVIDIA's driver, libcuda.so.1, lacks ", name);
    return reinterpret_cast<Function*>(found);
  }

  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  decltype(&cuCtxGetCurrent) get_current = find<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  decltype(&cuCtxSetCurrent) set_current = find<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
  decltype(&cuDeviceGet) get_device = find<decltype(cuDeviceGet)>("cuDeviceGet");
  // The second version tells the instances of a divided card apart.
  decltype(&cuDeviceGetUuid) get_uuid = find<decltype(cuDeviceGetUuid)>("cuDeviceGetUuid_v2");
};

// A thread's device is the driver's current context, which PyTorch's runtime shares with ours. A
// thread may have none, and cudaSetDevice(0) would then give it one, which takes memory on card 0.
CUcontext current_context(const Driver& driver) noexcept {
  CUcontext context = nullptr;
  driver.get_current(&context);
  return context;
}

struct ContextKeeper {
  ContextKeeper() = default;
  ContextKeeper(const ContextKeeper&) = delete;
  ContextKeeper& operator=(const ContextKeeper&) = delete;
  ~ContextKeeper() { driver.set_current(earlier); }

  const Driver& driver = Driver::get();
  CUcontext earlier = current_context(driver);
};

// Marks take the events in turn. One that has been taken again stands for a later point.
struct Queue {
  Owned<cudaStream_t, cudaStreamDestroy> stream;
  std::array<Event, events_a_stream> events;

  cudaEvent_t event(uint64_t serial) const { return events[serial % events_a_stream].get(); }
};

class CudaGraph final : public Replay {
 public:
  CudaGraph(cudaGraphExec_t graph, cudaStream_t stream, uint64_t operations)
      : graph_(graph), stream_(stream), operations_(operations) {}
  void start() override {
    check(cudaGraphLaunch(graph_.get(), stream_), "start a graph");
    tally(Tally::product_operations, operations_);
  }

 private:
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph_;
  cudaStream_t stream_;
  uint64_t operations_;  // of its products
};

// Made and destroyed while its card is the current one.
struct Handles {
  Handles() {
    for (Queue& queue : queues) {
      cudaStream_t stream = nullptr;
      check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "make a stream");
      queue.stream.reset(stream);
      for (Event& event : queue.events) event = new_event();
    }
    void* memory = nullptr;
    check(cudaMalloc(&memory, blas_workspace_bytes), "allocate a workspace for cuBLAS");
    workspace.reset(memory);
    cublasHandle_t handle = nullptr;
    check(cublasCreate(&handle), "start");
    blas.reset(handle);
    // In this order, since setting the stream resets the workspace. Without a workspace of ours,
    // cuBLAS would allocate within each graph.
    check(cublasSetStream(handle, queues[0].stream.get()), "take its stream");
    check(cublasSetWorkspace(handle, memory, blas_workspace_bytes), "take its workspace");
  }

  std::array<Queue, 2> queues;  // by Stream
  Event foreign = new_event();
  Owned<void*, cudaFree> workspace;
  Owned<cublasHandle_t, cublasDestroy> blas;
};

class CudaRuntime final : public Runtime {
 public:
  CudaRuntime(int index, Precision precision) : precision_(precision) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index), "describe the GPU");
    description_ = cat("cuda:", index, " (", properties.name, ")");
    capability_ = static_cast<unsigned>(10 * properties.major + properties.minor);
    check_capability(description_, capability_, precision);
    const ContextKeeper keeper;
    check(cudaSetDevice(index), "use the GPU");
    context_ = current_context(driver_);
    handles_ = std::make_unique<Handles>();
  }
  CudaRuntime(const CudaRuntime&) = delete;
  CudaRuntime& operator=(const CudaRuntime&) = delete;
  ~CudaRuntime() override {
    void* earlier = enter();
    drain();
    handles_.reset();
    leave(earlier);
  }

  void* enter() noexcept override {
    CUcontext earlier = current_context(driver_);
    if (earlier != context_) driver_.set_current(context_);
    return earlier;
  }
  void leave(void* earlier) noexcept override {
    if (earlier != context_) driver_.set_current(static_cast<CUcontext>(earlier));
  }

  std::string description() const override { return description_; }
  unsigned capability() const override { return capability_; }

  bool has_code_for(Kernel kernel) override {
    cudaFuncAttributes attributes{};
    const cudaError_t status =
        cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(kernel));
    if (status != cudaErrorNoKernelImageForDevice && status != cudaErrorInvalidDeviceFunction)
      check(status, "load a kernel");
    return status == cudaSuccess;
  }

  size_t free_memory() override {
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "measure the GPU's memory");
    return free;
  }

  // With unified addressing, which every 64-bit Linux has, kernels use pinned memory's own address.
  void* allocate(size_t bytes, Space space) override {
    void* memory = nullptr;
    const bool pinned = space == Space::pinned;
    check(pinned ? cudaHostAlloc(&memory, bytes, cudaHostAllocMapped) : cudaMalloc(&memory, bytes),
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

  void start(Stream on, Kernel kernel, unsigned blocks,
             std::span<const std::byte> parameter) override {
    void* place = const_cast<std::byte*>(parameter.data());
    check(cudaLaunchKernel(reinterpret_cast<const void*>(kernel), dim3(blocks), dim3(block_threads),
                           &place, 0, stream(on)),
          "start a kernel");
  }

  // To cuBLAS, which is column-major, each matrix is its transpose. So it computes out' = b' a'.
  void multiply(const DeviceProduct& product) override {
    const auto& [a, b, out, accumulate] = product;
    const uint64_t operations = 2 * out.rows * out.cols * a.cols();
    if (captured_) {
      *captured_ += operations;
    } else {
      tally(Tally::product_operations, operations);
    }
    constexpr std::array computations = {CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F_FAST_TF32,
                                         CUBLAS_COMPUTE_32F_FAST_16BF};
    const auto layout = [](const Factor& each) {
      return each.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    };
    const auto size = [](size_t count) { return static_cast<int>(count); };
    const float one = 1;
    const float kept = accumulate ? 1 : 0;
    check(cublasGemmEx(handles_->blas.get(), layout(b), layout(a), size(out.cols), size(out.rows),
                       size(a.cols()), &one, b.matrix.data, CUDA_R_32F, size(b.matrix.stride),
                       a.matrix.data, CUDA_R_32F, size(a.matrix.stride), &kept, out.data,
                       CUDA_R_32F, size(out.stride), computations[static_cast<size_t>(precision_)],
                       CUBLAS_GEMM_DEFAULT),
          "multiply");
  }

  // In this mode, other threads may go on allocating, as PyTorch's do.
  std::unique_ptr<Replay> capture(FunctionRef<void()> work) override {
    cudaStream_t own = stream(Stream::compute);
    check(cudaStreamBeginCapture(own, cudaStreamCaptureModeThreadLocal), "capture a graph");
    bool whole = true;
    captured_ = 0;
    try {
      work();
    } catch (const std::exception&) {
      whole = false;  // if the fault is the work's own, starting it without a graph reports it
    }
    const uint64_t operations = std::exchange(captured_, std::nullopt).value_or(0);
    cudaGraph_t graph = nullptr;
    whole = cudaStreamEndCapture(own, &graph) == cudaSuccess && whole;
    const Owned<cudaGraph_t, cudaGraphDestroy> owned(graph);
    cudaGraphExec_t ready = nullptr;
    if (whole && cudaGraphInstantiateWithFlags(&ready, graph, 0) == cudaSuccess)
      return std::make_unique<CudaGraph>(ready, own, operations);
    cudaGetLastError();
    warn(
        cat("CUDA made no graph of a step on ", description_, ", so its kernels start one by one"));
    return nullptr;
  }

  void record(Stream on, uint64_t serial) override {
    check(cudaEventRecord(event({on, serial}), stream(on)), "mark a stream");
  }
  void wait(Mark mark) override { check(cudaEventSynchronize(event(mark)), "finish its work"); }
  void wait(Stream on, Mark mark) override {
    check(cudaStreamWaitEvent(stream(on), event(mark), 0), "join streams");
  }

  void follow(uintptr_t foreign) override {
    order(std::bit_cast<cudaStream_t>(foreign), stream(Stream::compute));
  }
  void lead(uintptr_t foreign) override {
    order(stream(Stream::compute), std::bit_cast<cudaStream_t>(foreign));
  }

 private:
  Queue& queue(Stream on) { return handles_->queues[static_cast<size_t>(on)]; }
  cudaEvent_t event(Mark mark) { return queue(mark.stream).event(mark.serial); }
  cudaStream_t stream(Stream on) { return queue(on).stream.get(); }

  // A wait keeps the state that its event had then, so the event is free again at once.
  void order(cudaStream_t first, cudaStream_t second) {
    check(cudaEventRecord(handles_->foreign.get(), first), "mark a stream");
    check(cudaStreamWaitEvent(second, handles_->foreign.get(), 0), "join streams");
  }

  // An error of queued work is sticky, so a later call reports it.
  void drain() noexcept {
    for (const Queue& each : handles_->queues) cudaStreamSynchronize(each.stream.get());
  }

  Precision precision_;
  std::string description_;
  unsigned capability_ = 0;
  const Driver& driver_ = Driver::get();
  CUcontext context_ = nullptr;
  std::unique_ptr<Handles> handles_;
  std::optional<uint64_t> captured_;  // during a capture, its products' operations
};

}  // namespace

const char* device_kind() { return "cuda"; }

size_t device_count() {
  int count = 0;
  check(cudaGetDeviceCount(&count), "find a GPU");
  return static_cast<size_t>(count);
}

std::vector<std::string> device_ids() {
  std::vector<std::string> ids(device_count());
  for (int index = 0; std::string& id : ids) {
    CUdevice device = 0;
    CUuuid uuid{};
    if (Driver::get().get_device(&device, index++) != CUDA_SUCCESS ||
        Driver::get().get_uuid(&uuid, device) != CUDA_SUCCESS) {
      fail(ErrorKind::io, "CUDA cannot give the UUID of GPU ", index - 1);
    }
    for (const uint64_t half : std::bit_cast<std::array<uint64_t, 2>>(uuid)) id += hex_text(half);
  }
  return ids;
}

std::unique_ptr<Runtime> open_runtime(size_t index, Precision precision) {
  if (index >= device_count()) invalid("there is no GPU ", index, "; CUDA sees ", device_count());
  return std::make_unique<CudaRuntime>(static_cast<int>(index), precision);
}

}  // namespace embertide
