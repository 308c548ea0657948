#include "embertide/train/far_reader.h"

#include <chrono>

namespace embertide {

// Its buffers have room to spare, and the allocator's own records.
size_t FarReader::bytes(const Batch& batch) { return batch.bytes() / 16 * 17 + 1024; }

// A rank's slice of the last batch may be empty.
bool FarReader::read(Batch& batch, const std::atomic<bool>& cancelled) {
  do {
    if (!reader_->next(batch, cancelled)) return false;
  } while (batch.rows == 0);
  if (finish_) finish_(batch);
  return true;
}

bool FarReader::next(Batch& batch, const std::atomic<bool>& cancelled) {
  if (!thread_.joinable() && share_.allowed == 0) {
    const bool any = read(batch, cancelled);
    const std::scoped_lock lock(mutex_);
    ++taken_;
    return any;
  }
  if (!thread_.joinable()) thread_ = std::thread([this] { read_ahead(); });
  std::unique_lock lock(mutex_);
  while (waiting_.empty() && !ended_ && !cancelled) {
    changed_.wait_for(lock, std::chrono::milliseconds(20));
  }
  if (waiting_.empty()) {
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    return false;
  }
  spare_ = std::exchange(batch, std::move(waiting_.front()));
  waiting_.pop_front();
  share_.held -= bytes(batch);
  ++taken_;
  changed_.notify_all();
  return true;
}

// Gives `batch` the memory of one that has been used.
bool FarReader::wait_for_room(Batch& batch) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] {
    return closing_ || waiting_.empty() ||
           (waiting_.size() < most_batches &&
            share_.held + bytes(waiting_.back()) <= share_.allowed);
  });
  batch = std::exchange(spare_, {});
  return !closing_;
}

void FarReader::read_ahead() {
  std::exception_ptr thrown;
  try {
    for (Batch batch; wait_for_room(batch) && read(batch, closing_);) {
      const std::scoped_lock lock(mutex_);
      share_.held += bytes(waiting_.emplace_back(std::move(batch)));
      changed_.notify_all();
    }
  } catch (...) {
    thrown = std::current_exception();
  }
  const std::scoped_lock lock(mutex_);
  failure_ = std::move(thrown);
  ended_ = true;
  changed_.notify_all();
}

void FarReader::close() {
  std::unique_lock lock(mutex_);
  closing_ = true;
  changed_.notify_all();
  lock.unlock();
  if (thread_.joinable()) thread_.join();
  reader_ = nullptr;
  lock.lock();
  for (const Batch& batch : waiting_) share_.held -= bytes(batch);
  waiting_.clear();
  spare_ = {};
}

bool FarReader::show_next(FunctionRef<void(const Batch&, size_t)> visit) {
  const std::scoped_lock lock(mutex_);
  shown_ = std::max(shown_, taken_);
  if (shown_ == taken_ + waiting_.size()) return false;
  visit(waiting_[shown_ - taken_], shown_);
  ++shown_;
  return true;
}

}  // namespace embertide
