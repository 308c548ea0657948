#include "embertide/cuda/backend.h"

#include "embertide/base/error.h"
#include "embertide/base/memory.h"

namespace embertide {
namespace {

// Several times what the largest card runs at once.
constexpr size_t most_blocks = 8192;

std::string capability_text(unsigned capability) {
  return cat("compute capability ", capability / 10, ".", capability % 10);
}

}  // namespace

void check_capability(const std::string& card, unsigned capability, Precision precision) {
  if (capability < 75)
    invalid(card, " has ", capability_text(capability), ", and Embertide needs 7.5 or later");
  if (capability >= 80 || precision == Precision::fp32) return;
  invalid("the precision ", precision == Precision::tf32 ? "tf32" : "bf16", " needs ",
          capability_text(80), ", and ", card, " has ", capability_text(capability), "; use fp32");
}

// While it lives, the runtime is the calling thread's. That thread's device is then what it was.
class Backend::Entered {
 public:
  explicit Entered(Backend& backend)
      : lock_(backend.mutex_), runtime_(*backend.runtime_), earlier_(runtime_.enter()) {}
  Entered(const Entered&) = delete;
  Entered& operator=(const Entered&) = delete;
  ~Entered() { runtime_.leave(earlier_); }

 private:
  std::scoped_lock<std::mutex> lock_;
  Runtime& runtime_;
  void* earlier_;
};

Backend::Backend(std::unique_ptr<Runtime> runtime) : runtime_(std::move(runtime)) {
  const Entered entered(*this);
  if (!runtime_->has_code_for(any_kernel())) {
    invalid("this build has no code for ", runtime_->description(), ", of ",
            capability_text(runtime_->capability()),
            "; install it with -Ccmake.define.CMAKE_CUDA_ARCHITECTURES=native");
  }
  tape_ = std::make_unique<Tape>(*runtime_, counts);
}

Backend::~Backend() {
  const Entered entered(*this);
  tape_.reset();
}

size_t Backend::free_memory() {
  const Entered entered(*this);
  return runtime_->free_memory();
}

void* Backend::allocate(size_t bytes, Space space) {
  const Entered entered(*this);
  return runtime_->allocate(bytes, space);
}

void Backend::release(void* memory, Space space) noexcept {
  const Entered entered(*this);
  try {
    submit_tape();
  } catch (...) {
    failure_ = std::current_exception();
  }
  runtime_->release(memory, space);
  counts.waits += std::exchange(reached_, submitted_) < submitted_ ? 1 : 0;
}

void Backend::copy(Stream stream, void* to, const void* from, size_t bytes, Side destination) {
  {
    const Entered entered(*this);
    runtime_->check_space(destination == Side::device ? to : from, bytes, Space::device);
    runtime_->check_space(destination == Side::device ? from : to, bytes, Space::pinned);
    counts.bytes_to_host += destination == Side::host ? bytes : 0;
    if (stream == Stream::copy) {
      ++counts.launches;
      return runtime_->copy(stream, to, from, bytes, destination);
    }
  }
  // A graph would fix a copy's size and places. Kernels can reach pinned memory.
  copy_by_kernel(to, from, bytes);
}

void Backend::queue(Stream stream, Kernel kernel, size_t items,
                    std::span<const std::byte> arguments) {
  const auto blocks = static_cast<unsigned>(std::min(ceil_div(items, block_threads), most_blocks));
  const Entered entered(*this);
  if (stream == Stream::copy) {
    ++counts.launches;
    return runtime_->start(stream, kernel, blocks, arguments);
  }
  if (!tape_->has_room(arguments.size())) submit_tape();
  tape_->add(kernel, blocks, arguments);
}

void Backend::multiply(const Factor& a, const Factor& b, Matrix out, bool accumulate) {
  const std::scoped_lock lock(mutex_);
  tape_->add({a, b, out, accumulate});
}

// Marks may have been given for this serial, so it is recorded whatever happens.
void Backend::submit_tape() {
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  if (tape_->empty()) return;
  const uint64_t serial = submitted_ + 1;
  if (serial > Tape::depth) wait_for({Stream::compute, serial - Tape::depth, serial - Tape::depth});
  submitted_ = serial;
  try {
    tape_->submit(serial);
  } catch (...) {
    runtime_->record(Stream::compute, serial);
    throw;
  }
  runtime_->record(Stream::compute, serial);
}

void Backend::submit() {
  const Entered entered(*this);
  submit_tape();
}

Mark Backend::mark(Stream stream) {
  const Entered entered(*this);
  if (stream == Stream::compute) {
    const uint64_t serial = submitted_ + (tape_->empty() ? 0 : 1);
    return {stream, serial, serial};
  }
  runtime_->record(stream, copy_marks_ + 1);
  return {stream, ++copy_marks_, before_copies_};
}

void Backend::wait_for(Mark mark) {
  if (mark.serial <= (mark.stream == Stream::compute ? reached_ : 0)) return;
  counts.waits += mark.computed == submitted_ && reached_ < submitted_ ? 1 : 0;
  runtime_->wait(mark);
  reached_ = std::max(reached_, mark.computed);
}

void Backend::wait(Mark mark) {
  const Entered entered(*this);
  if (mark.computed > submitted_ || failure_) submit_tape();
  wait_for(mark);
}

// The compute stream waits before all that is on its tape, which is sooner than it need.
void Backend::wait(Stream stream, Mark mark) {
  if (mark.serial == 0 || mark.stream == stream) return;
  const Entered entered(*this);
  if (mark.computed > submitted_) submit_tape();
  runtime_->wait(stream, mark);
  if (stream == Stream::copy) before_copies_ = std::max(before_copies_, mark.computed);
}

void Backend::follow(uintptr_t foreign) {
  const Entered entered(*this);
  runtime_->follow(foreign);
}

void Backend::lead(uintptr_t foreign) {
  const Entered entered(*this);
  submit_tape();
  runtime_->lead(foreign);
}

std::shared_ptr<Device> open_device(size_t index, Precision precision) {
  return std::make_shared<Backend>(open_runtime(index, precision));
}

}  // namespace embertide
