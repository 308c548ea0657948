#include "embertide/base/task_queue.h"

#include <utility>

namespace embertide {

TaskQueue::TaskQueue() : thread_([this] { serve(); }) {}

TaskQueue::~TaskQueue() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

Outcome TaskQueue::submit(std::function<void()> task) {
  // The future outlives the call, and must not keep what the task holds alive.
  std::packaged_task<std::exception_ptr()> packaged([once = std::move(task)]() mutable {
    const std::function<void()> run = std::exchange(once, nullptr);
    try {
      run();
      return std::exception_ptr();
    } catch (...) {
      return std::current_exception();
    }
  });
  Outcome result = packaged.get_future();
  {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(packaged));
  }
  changed_.notify_all();
  return result;
}

void TaskQueue::serve() {
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return stopping_ || !tasks_.empty(); });
    if (stopping_) return;
    std::packaged_task<std::exception_ptr()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }
}

}  // namespace embertide
