#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "embertide/data/batch_reader.h"
#include "embertide/store/memory/budget.h"

namespace embertide {

// A BatchReader's batches that have rows. Once the budget has a share for it, a thread of its own
// reads as far ahead as that allows, so that a slow source never holds back a batch that has come.
class FarReader {
 public:
  static constexpr size_t most_batches = 512;

  // The share must outlive close().
  // `finish`, if there is one, changes each batch as it is read.
  FarReader(std::unique_ptr<BatchReader> reader, LookAheadShare& share,
            std::function<void(Batch&)> finish = {})
      : reader_(std::move(reader)), share_(share), finish_(std::move(finish)) {}
  FarReader(const FarReader&) = delete;
  FarReader& operator=(const FarReader&) = delete;
  ~FarReader() { close(); }

  // What a batch costs while it waits.
  static size_t bytes(const Batch& batch);

  // Both are for one thread. The reader's exception is thrown after the batches before it.
  bool next(Batch& batch, const std::atomic<bool>& cancelled);
  void close();

  // Calls `visit` with the first waiting batch that it has not seen, and the count of all before
  // it. Returns false if there is none.
  bool show_next(FunctionRef<void(const Batch&, size_t)> visit);

 private:
  bool read(Batch& batch, const std::atomic<bool>& cancelled);
  void read_ahead();
  bool wait_for_room(Batch& batch);

  std::unique_ptr<BatchReader> reader_;
  LookAheadShare& share_;
  std::function<void(Batch&)> finish_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Batch> waiting_;
  Batch spare_;
  size_t taken_ = 0;
  size_t shown_ = 0;
  bool ended_ = false;
  std::exception_ptr failure_;
  std::atomic<bool> closing_{false};
  std::thread thread_;
};

}  // namespace embertide
