#include "embertide/base/thread_pool.h"

#include <dlfcn.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "embertide/base/error.h"
#include "embertide/base/fork.h"
#include "embertide/base/machine.h"

namespace embertide {
namespace {

// Optimizer state decays into denormal numbers, which cost some CPUs a hundred cycles each.
class FlushDenormals {
 public:
  FlushDenormals() { write(saved_ | flush_bits); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() { write(saved_); }

 private:
#if defined(__x86_64__)
  static constexpr uint64_t flush_bits = 0x8040;
  static uint64_t read() { return _mm_getcsr(); }
  static void write(uint64_t bits) { _mm_setcsr(static_cast<unsigned>(bits)); }
#elif defined(__aarch64__)
  static constexpr uint64_t flush_bits = 1U << 24;
  static uint64_t read() {
    uint64_t bits = 0;
    asm volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
  }
  static void write(uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits)); }
#else
  static constexpr uint64_t flush_bits = 0;
  static uint64_t read() { return 0; }
  static void write(uint64_t /*bits*/) {}
#endif

  uint64_t saved_ = read();
};

// Bridges the gap between two loops of one step without a trip through the scheduler's wake-up
// path. It is short and it yields, so that readers and frameworks get the core when they want it.
bool spin_until(FunctionRef<bool()> ready) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
  while (!ready()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

class Loop {
 public:
  Loop(size_t tasks, FunctionRef<void(size_t)> task) : tasks_(tasks), task_(task) {}

  void work() {
    const FlushDenormals flush;
    for (size_t index = next_++; index < tasks_; index = next_++) {
      try {
        task_(index);
      } catch (...) {
        record_failure(index);
      }
    }
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

  std::atomic<size_t> helpers{0};  // workers that are inside work()

 private:
  void record_failure(size_t index) {
    next_ = tasks_;
    const std::scoped_lock lock(mutex_);
    if (failure_ && failed_task_ < index) return;
    failure_ = std::current_exception();
    failed_task_ = index;
  }

  size_t tasks_;
  FunctionRef<void(size_t)> task_;
  std::atomic<size_t> next_{0};
  std::mutex mutex_;
  std::exception_ptr failure_;
  size_t failed_task_ = 0;
};

// Its address tells threads apart.
thread_local const char this_thread = 0;

}  // namespace

// GNU's interface, which LLVM's and Intel's runtimes have too.
class ThreadPool::OpenMp {
 public:
  explicit OpenMp(const char* library) {
    void* loaded = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (loaded == nullptr) return;
    parallel_ = reinterpret_cast<Parallel>(dlsym(loaded, "GOMP_parallel"));
    team_size_ = reinterpret_cast<int (*)()>(dlsym(loaded, "omp_get_max_threads"));
  }

  bool has(size_t threads) const {
    return parallel_ != nullptr && team_size_ != nullptr &&
           std::cmp_less_equal(threads, team_size_());
  }

  // A team of another size would end and start threads, so those beyond `threads` only look in.
  void run(Loop& loop, size_t threads) const {
    const auto join = [&] {
      if (loop.helpers++ < threads) loop.work();
    };
    FunctionRef<void()> task(join);
    parallel_([](void* given) { (*static_cast<FunctionRef<void()>*>(given))(); }, &task, 0, 0);
  }

 private:
  using Parallel = void (*)(void (*)(void*), void*, unsigned, unsigned);

  Parallel parallel_ = nullptr;
  int (*team_size_)() = nullptr;
};

class ThreadPool::Workers {
 public:
  explicit Workers(size_t count) {
    try {
      for (size_t i = 0; i < count; ++i) threads_.emplace_back([this] { serve(); });
    } catch (const std::system_error& error) {
      stop();
      fail(ErrorKind::io, "cannot start ", count + 1, " threads: ", error.what());
    }
  }
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers() { stop(); }

  void run(Loop& loop) {
    std::unique_lock lock(mutex_);
    open_.push_back(&loop);
    has_work_ = true;
    lock.unlock();
    work_came_.notify_all();

    loop.work();

    lock.lock();
    close(loop);
    lock.unlock();
    const auto alone = [&loop] { return loop.helpers == 0; };
    if (spin_until(alone)) return;
    lock.lock();
    helper_left_.wait(lock, alone);
  }

 private:
  void serve() {
    for (;;) {
      spin_until([this] { return has_work_.load(); });
      std::unique_lock lock(mutex_);
      if (!has_work_) {
        work_came_.wait(lock);
        continue;
      }
      if (stopping_) return;
      Loop& loop = *open_.front();
      ++loop.helpers;
      lock.unlock();

      loop.work();

      lock.lock();
      close(loop);
      // The loop may be destroyed as soon as its last helper has left.
      if (--loop.helpers == 0) helper_left_.notify_all();
    }
  }

  void close(Loop& loop) {
    std::erase(open_, &loop);
    has_work_ = stopping_ || !open_.empty();
  }

  void stop() {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
      has_work_ = true;
    }
    work_came_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  std::mutex mutex_;
  std::condition_variable work_came_;
  std::condition_variable helper_left_;
  std::vector<Loop*> open_;
  std::atomic<bool> has_work_{false};
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

ThreadPool::ThreadPool(size_t threads)
    : threads_(threads == 0 ? std::min(usable_cores(), max_threads) : threads),
      generation_(fork_generation()) {
  if (threads_ > max_threads) invalid("threads must be at most ", max_threads, ", not ", threads);
  if (threads_ > 1) workers_ = std::make_unique<Workers>(threads_ - 1);
}

ThreadPool::~ThreadPool() {
  // A forked child cannot join threads that it does not have.
  if (generation_ != fork_generation()) [[maybe_unused]]
    const auto* leaked = workers_.release();
}

ThreadPool& ThreadPool::for_items(size_t items) {
  static ThreadPool serial(1);
  return items < 2048 ? serial : *this;
}

void ThreadPool::borrow_threads(const char* library) {
  static const OpenMp runtime(library);
  open_mp_ = &runtime;
  borrower_ = &this_thread;
}

void ThreadPool::run(size_t tasks, FunctionRef<void(size_t)> task) {
  Loop loop(tasks, task);
  if (tasks <= 1 || !workers_ || generation_ != fork_generation()) {
    loop.work();
  } else if (borrower_ == &this_thread && open_mp_.load()->has(threads_)) {
    open_mp_.load()->run(loop, threads_);
  } else {
    workers_->run(loop);
  }
  loop.rethrow();
}

}  // namespace embertide
