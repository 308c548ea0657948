#include "embertide/base/thread_pool.h"

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <climits>
#include <exception>
#include <mutex>
#include <span>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "embertide/base/error.h"
#include "embertide/base/fork.h"
#include "embertide/base/machine.h"
#include "embertide/base/wakeup.h"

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

class Loop {
 public:
  Loop(size_t tasks, FunctionRef<void(size_t)> task) : tasks_(tasks), task_(task) {}

  size_t tasks() const { return tasks_; }

  void run(size_t index) {
    if (index > failed_task_.load(std::memory_order_relaxed)) return;
    try {
      task_(index);
    } catch (...) {
      const std::scoped_lock lock(failure_mutex_);
      if (index > failed_task_) return;
      failure_ = std::current_exception();
      failed_task_ = index;
    }
  }

  void run_alone() {
    const FlushDenormals flush;
    for (size_t index = 0; index < tasks_; ++index) run(index);
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  size_t tasks_;
  FunctionRef<void(size_t)> task_;
  std::atomic<size_t> failed_task_{SIZE_MAX};
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
};

// Hands out the tasks of one loop after another. A thread touches the loop only while it holds a
// task, so one that comes late does no harm, and the caller waits for no thread that has none.
//
// Tasks are dealt round into hands. A thread plays its own before it helps with the others, so a
// task of a given number usually finds in its cache what the last loop's left there.
class alignas(64) Board {
 public:
  bool try_take() { return !taken_ && !taken_.exchange(true); }
  void give_back() { taken_ = false; }

  void post(Loop& loop, size_t threads) {
    const size_t hands = std::min({threads, loop.tasks(), hands_.size()});
    loop_ = &loop;
    dealt_ = hands;
    unfinished_ = loop.tasks();
    for (size_t hand = hands; hand-- > 0;) hands_[hand].left = static_cast<int64_t>(size_of(hand));
  }
  int64_t unclaimed() const {
    int64_t count = 0;
    for (const Hand& hand : std::span(hands_).first(taken_ ? dealt_.load() : 0)) {
      count += std::max<int64_t>(hand.left, 0);
    }
    return count;
  }

  void work(size_t thread) {
    const FlushDenormals flush;
    size_t done = 0;
    for (size_t turn = 0, hands = dealt_; turn < hands; ++turn)
      done += play((thread + turn) % hands);
    if (done > 0 && unfinished_.fetch_sub(done) == done) finished_.notify(1);
  }
  void wait() {
    finished_.wait_until([this] { return unfinished_ == 0; });
  }

 private:
  struct alignas(64) Hand {
    std::atomic<int64_t> left{0};  // a thread that comes too late may take it below 0
  };

  size_t size_of(size_t hand) const { return ceil_div(loop_->tasks() - hand, dealt_); }

  size_t play(size_t hand) {
    for (size_t done = 0;; ++done) {
      const int64_t left = hands_[hand].left > 0 ? hands_[hand].left-- : 0;
      if (left <= 0) return done;
      loop_->run(hand + (size_of(hand) - static_cast<size_t>(left)) * dealt_);
    }
  }

  std::atomic<bool> taken_{false};
  Loop* loop_ = nullptr;
  std::atomic<size_t> dealt_{0};  // how many hands
  std::atomic<size_t> unfinished_{0};
  Wakeup finished_;
  std::array<Hand, 32> hands_;
};

// Its address tells threads apart.
thread_local const char this_thread = 0;

ThreadPool& serial_pool() {
  static ThreadPool serial(1);
  return serial;
}

}  // namespace

// GNU's interface, which LLVM's and Intel's runtimes have too.
class ThreadPool::OpenMp {
 public:
  explicit OpenMp(const char* library) {
    void* loaded = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (loaded == nullptr) return;
    parallel_ = reinterpret_cast<Parallel>(dlsym(loaded, "GOMP_parallel"));
    team_size_ = reinterpret_cast<int (*)()>(dlsym(loaded, "omp_get_max_threads"));
    thread_number_ = reinterpret_cast<int (*)()>(dlsym(loaded, "omp_get_thread_num"));
  }

  bool has(size_t threads) const {
    return parallel_ != nullptr && team_size_ != nullptr && thread_number_ != nullptr &&
           std::cmp_less_equal(threads, team_size_());
  }

  // A team of another size would end and start threads, so those beyond `threads` only look in.
  void run(Loop& loop, size_t threads) const {
    Board board;
    board.post(loop, threads);
    const auto join = [&] {
      const auto thread = static_cast<size_t>(thread_number_());
      if (thread < threads) board.work(thread);
    };
    FunctionRef<void()> task(join);
    parallel_([](void* given) { (*static_cast<FunctionRef<void()>*>(given))(); }, &task, 0, 0);
  }

 private:
  using Parallel = void (*)(void (*)(void*), void*, unsigned, unsigned);

  Parallel parallel_ = nullptr;
  int (*team_size_)() = nullptr;
  int (*thread_number_)() = nullptr;
};

class ThreadPool::Workers {
 public:
  explicit Workers(size_t count) {
    try {
      for (size_t i = 0; i < count; ++i) threads_.emplace_back([this, i] { serve(i + 1); });
    } catch (const std::system_error& error) {
      stop();
      fail(ErrorKind::io, "cannot start ", count + 1, " threads: ", error.what());
    }
  }
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers() { stop(); }

  void run(Loop& loop) {
    for (Board& board : boards_) {
      if (!board.try_take()) continue;
      board.post(loop, threads_.size() + 1);
      call_helpers(board);
      board.work(0);
      board.wait();
      board.give_back();
      return;
    }
    loop.run_alone();
  }

 private:
  // Waking a thread takes microseconds, so each that joins a loop wakes only a few more.
  void call_helpers(const Board& board) {
    const int64_t wanted = std::min<int64_t>(board.unclaimed() - 1, 4);
    if (wanted > 0) work_came_.notify(static_cast<int>(wanted));
  }

  Board* open_board() {
    for (Board& board : boards_) {
      if (board.unclaimed() > 0) return &board;
    }
    return nullptr;
  }

  void serve(size_t thread) {
    for (;;) {
      Board* open = nullptr;
      work_came_.wait_until([&] {
        open = open_board();
        return open != nullptr || stopping_;
      });
      if (stopping_) return;
      call_helpers(*open);
      open->work(thread);
    }
  }

  void stop() {
    stopping_ = true;
    work_came_.notify(INT_MAX);
    for (std::thread& thread : threads_) thread.join();
  }

  std::array<Board, 16> boards_;  // callers beyond these have the cores busy as it is
  Wakeup work_came_;
  std::atomic<bool> stopping_{false};
  std::vector<std::thread> threads_;
};

ThreadPool::ThreadPool(size_t threads, size_t cores)
    : threads_(threads == 0 ? std::min(usable_cores(), max_threads) : threads),
      generation_(fork_generation()) {
  if (threads_ > max_threads) invalid("threads must be at most ", max_threads, ", not ", threads);
  if (threads_ > 1) running_ = std::min(threads_, cores == 0 ? usable_cores() : cores);
  if (running_ > 1) workers_ = std::make_unique<Workers>(running_ - 1);
}

ThreadPool::~ThreadPool() {
  // A forked child cannot join threads that it does not have.
  if (generation_ != fork_generation()) std::ignore = workers_.release();
}

ThreadPool& ThreadPool::for_items(size_t items) { return items < 2048 ? serial_pool() : *this; }

void ThreadPool::borrow_threads(const char* library) {
  static const OpenMp runtime(library);
  open_mp_ = &runtime;
  borrower_ = &this_thread;
}

void ThreadPool::run(size_t tasks, FunctionRef<void(size_t)> task, LoopSite site) {
  if (tasks == 0) return;
  Loop loop(tasks, task);
  if (loop_record_is_on.load(std::memory_order_relaxed) && this != &serial_pool()) {
    const FlushDenormals flush;
    record_loop(site, tasks, [&loop](size_t index) { loop.run(index); });
  } else if (tasks == 1 || !workers_ || generation_ != fork_generation()) {
    loop.run_alone();
  } else if (borrower_ == &this_thread && open_mp_.load()->has(running_)) {
    open_mp_.load()->run(loop, running_);
  } else {
    workers_->run(loop);
  }
  loop.rethrow();
}

}  // namespace embertide
