#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>

#include "embertide/data/piece_cache.h"

namespace embertide {

// Reads and decodes splits on threads of its own, a bounded way ahead, and delivers their pieces in
// order. The threads block on files and on Python, which is why they are not the pool's.
class PieceStream {
 public:
  // The source must outlive it. The first split is read from `start`.
  PieceStream(Source& source, Schema schema, std::vector<uint32_t> splits, Place start);
  PieceStream(const PieceStream&) = delete;
  PieceStream& operator=(const PieceStream&) = delete;
  ~PieceStream();

  // The caller's until its next call. Null at the end, or once `cancelled` is set. A reader's
  // exception is thrown after the pieces that came before it.
  const Piece* next(const std::atomic<bool>& cancelled);

 private:
  struct Slot {
    Piece piece;
    std::shared_ptr<const Piece> cached;  // in place of `piece`
    std::exception_ptr failure;
    bool ready = false;
  };

  // A split that is being read, or whose pieces are waiting.
  struct Lane {
    size_t split = 0;
    Place start;
    std::unique_ptr<SplitReader> reader;  // belongs to the thread that set `busy`
    bool busy = false;
    bool ended = false;
    std::deque<std::unique_ptr<Slot>> slots;
  };

  void serve();
  Lane* find_work();
  bool may_open() const;
  void open_lane();
  Slot& add_slot(Lane& lane);
  SplitReader::Task fetch(Lane& lane, Slot& slot);
  void stop();

  Source& source_;
  const Schema schema_;
  const std::vector<uint32_t> splits_;
  const Place start_;
  std::optional<PieceCache::Recorder> recorder_;
  bool whole_split_;  // whether the one that is being delivered was read from its beginning
  std::unique_ptr<Slot> delivered_;

  std::mutex mutex_;
  std::condition_variable work_came_;
  std::condition_variable piece_came_;
  size_t opened_ = 0;
  std::deque<Lane> lanes_;
  size_t held_ = 0;        // slots in all lanes
  size_t held_bytes_ = 0;  // of those that are ready, and not the cache's
  std::vector<std::unique_ptr<Slot>> spare_;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace embertide
