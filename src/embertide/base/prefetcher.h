#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "embertide/base/error.h"
#include "embertide/base/fork.h"

namespace embertide {

// Fills a ring of reusable items on a thread of its own, ahead of one consumer.
template <typename Item>
class Prefetcher {
 public:
  // Fills an item, or returns false at the end. It should return soon once `cancelled` is set.
  // It is destroyed on the thread that calls it.
  using Producer = std::function<bool(Item& item, const std::atomic<bool>& cancelled)>;

  Prefetcher(size_t depth, Producer produce) : state_(std::make_unique<State>()) {
    state_->items = std::vector<Item>(depth + 1);
    state_->produce = std::move(produce);
    state_->thread = std::thread([state = state_.get()] { state->fill(); });
  }
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;
  ~Prefetcher() {
    close();
    // A forked child cannot join a thread that it does not have.
    if (forked()) std::ignore = state_.release();
  }

  // The next item, the caller's until its next call. Null if none came within `seconds`, or at the
  // end. The producer's exception is thrown after the items that came before it.
  Item* next(double seconds) {
    if (forked()) invalid("a reader cannot be used after a fork; start it in the child process");
    State& s = *state_;
    std::unique_lock lock(s.mutex);
    s.released = s.taken;
    s.changed.notify_all();
    s.changed.wait_for(lock, std::chrono::duration<double>(seconds),
                       [&s] { return s.taken < s.filled || s.ended; });
    if (s.taken < s.filled && !s.cancelled) return &s.items[s.taken++ % s.items.size()];
    finished_ = s.ended;
    if (s.failure) std::rethrow_exception(std::exchange(s.failure, nullptr));
    return nullptr;
  }

  // The item `distance` places after the caller's, if it is filled. The caller may change it.
  Item* peek(size_t distance) {
    const std::scoped_lock lock(state_->mutex);
    const size_t index = state_->taken + distance - 1;
    return index < state_->filled ? &state_->items[index % state_->items.size()] : nullptr;
  }

  // The same, once it is filled. Null if the items end before it.
  Item* await(size_t distance) {
    State& s = *state_;
    std::unique_lock lock(s.mutex);
    s.changed.wait(lock, [&] { return s.taken + distance <= s.filled || s.ended; });
    lock.unlock();
    return peek(distance);
  }

  // Whether next() has reached the end.
  bool finished() const { return finished_; }

  // Stops the thread. Items that it had filled are dropped.
  void close() {
    if (forked() || !state_->thread.joinable()) return;
    {
      const std::scoped_lock lock(state_->mutex);
      state_->cancelled = true;
    }
    state_->changed.notify_all();
    state_->thread.join();
  }

 private:
  struct State {
    std::vector<Item> items;
    Producer produce;
    std::mutex mutex;
    std::condition_variable changed;
    size_t filled = 0;
    size_t taken = 0;
    size_t released = 0;
    bool ended = false;
    std::atomic<bool> cancelled{false};
    std::exception_ptr failure;
    std::thread thread;

    bool publish_and_wait(size_t count) {
      std::unique_lock lock(mutex);
      filled = count;
      changed.notify_all();
      changed.wait(lock, [this] { return cancelled || filled - released < items.size(); });
      return !cancelled;
    }

    void fill() {
      std::exception_ptr thrown;
      try {
        size_t count = 0;
        while (publish_and_wait(count) && produce(items[count % items.size()], cancelled)) ++count;
      } catch (...) {
        thrown = std::current_exception();
      }
      produce = nullptr;
      const std::scoped_lock lock(mutex);
      failure = std::move(thrown);
      ended = true;
      changed.notify_all();
    }
  };

  bool forked() const { return generation_ != fork_generation(); }

  uint64_t generation_ = fork_generation();
  std::unique_ptr<State> state_;
  bool finished_ = false;
};

}  // namespace embertide
