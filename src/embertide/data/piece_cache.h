#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "embertide/data/piece.h"

namespace embertide {

// Keeps whole splits, decoded, until it is full. Any number of readers may share it.
class PieceCache {
 public:
  using Pieces = std::vector<std::shared_ptr<const Piece>>;

  explicit PieceCache(size_t limit) : limit_(limit) {}

  // Empty if the split is not kept. Pieces have only keys, so unless `keeper` is 0, they count only
  // if that SpellingKeeper was told of their ids.
  Pieces find(size_t split, uint64_t keeper) const;
  size_t bytes() const;
  // Whether a split has been turned away.
  bool overflowed() const;

  // Takes one reader's pieces, in order, and keeps each split that it sees to the end.
  class Recorder {
   public:
    explicit Recorder(PieceCache& cache) : cache_(cache) {}
    Recorder(const Recorder&) = delete;
    Recorder& operator=(const Recorder&) = delete;
    ~Recorder();

    void add(const Piece& piece);

   private:
    void drop();

    PieceCache& cache_;
    Pieces pieces_;
    size_t bytes_ = 0;
  };

 private:
  struct Kept {
    Pieces pieces;
    size_t bytes = 0;
  };

  bool has(size_t split, uint64_t keeper) const;

  mutable std::mutex mutex_;
  size_t limit_;
  size_t bytes_ = 0;  // with those being recorded
  bool overflowed_ = false;
  std::map<size_t, Kept> splits_;
};

}  // namespace embertide
