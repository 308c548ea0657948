#include "embertide/data/piece_cache.h"

namespace embertide {

bool PieceCache::has(size_t split, uint64_t keeper) const {
  const auto found = splits_.find(split);
  return found != splits_.end() && (keeper == 0 || found->second.pieces[0]->spelled_to == keeper);
}

PieceCache::Pieces PieceCache::find(size_t split, uint64_t keeper) const {
  const std::scoped_lock lock(mutex_);
  return has(split, keeper) ? splits_.at(split).pieces : Pieces();
}

size_t PieceCache::bytes() const {
  const std::scoped_lock lock(mutex_);
  return bytes_;
}

bool PieceCache::overflowed() const {
  const std::scoped_lock lock(mutex_);
  return overflowed_;
}

PieceCache::Recorder::~Recorder() {
  const std::scoped_lock lock(cache_.mutex_);
  drop();
}

void PieceCache::Recorder::add(const Piece& piece) {
  // Buffers are rounded up to pages.
  const size_t size = piece.batch.bytes() / 16 * 17 + sizeof(Piece);
  const std::scoped_lock lock(cache_.mutex_);
  if (cache_.bytes_ + size > cache_.limit_) cache_.overflowed_ = true;
  if (cache_.overflowed_ || cache_.has(piece.split, piece.spelled_to)) {
    drop();
    return;
  }
  pieces_.push_back(std::make_shared<Piece>(piece.copy()));
  bytes_ += size;
  cache_.bytes_ += size;
  if (!piece.last) return;
  Kept& kept = cache_.splits_[piece.split];
  cache_.bytes_ -= kept.bytes;
  kept = {std::exchange(pieces_, {}), std::exchange(bytes_, 0)};
}

void PieceCache::Recorder::drop() {
  pieces_.clear();
  cache_.bytes_ -= std::exchange(bytes_, 0);
}

}  // namespace embertide
