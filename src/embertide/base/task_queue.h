#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

namespace embertide {

// What a task threw, or null. As the future's value, an exception moves to the thread that takes
// it, where one that the future threw could be destroyed by either thread. ThreadSanitizer cannot
// see the reference count that makes that safe.
using Outcome = std::future<std::exception_ptr>;

// Runs tasks in order on a thread of its own. Tasks that have not started when it is destroyed
// never run.
class TaskQueue {
 public:
  TaskQueue();
  TaskQueue(const TaskQueue&) = delete;
  TaskQueue& operator=(const TaskQueue&) = delete;
  ~TaskQueue();

  Outcome submit(std::function<void()> task);

 private:
  void serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::packaged_task<std::exception_ptr()>> tasks_;
  bool stopping_ = false;
  std::thread thread_;
};

inline bool is_ready(const Outcome& result) {
  return result.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace embertide
