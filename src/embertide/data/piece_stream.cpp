#include "embertide/data/piece_stream.h"

#include <algorithm>

namespace embertide {
namespace {

// Splits that are read side by side wait their turn within this much memory.
constexpr size_t bytes_ahead = size_t{32} << 20;

size_t held_bytes(const Piece& piece) { return std::max<size_t>(piece.batch.bytes(), 1 << 18); }

}  // namespace

PieceStream::PieceStream(Source& source, Schema schema, std::vector<uint32_t> splits, Place start)
    : source_(source),
      schema_(std::move(schema)),
      splits_(std::move(splits)),
      start_(std::move(start)),
      whole_split_(start_.empty()) {
  if (source.options.cache) recorder_.emplace(*source.options.cache);
  try {
    while (threads_.size() < std::max<size_t>(source.options.threads, 1)) {
      threads_.emplace_back([this] { serve(); });
    }
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorKind::io, "cannot start the reader's threads: ", error.what());
  }
}

PieceStream::~PieceStream() { stop(); }

void PieceStream::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  work_came_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

const Piece* PieceStream::next(const std::atomic<bool>& cancelled) {
  if (delivered_) delivered_->piece.lender.reset();
  std::unique_lock lock(mutex_);
  if (delivered_ && !delivered_->cached) spare_.push_back(std::move(delivered_));
  while (lanes_.empty() || lanes_.front().slots.empty() || !lanes_.front().slots.front()->ready) {
    if (cancelled || (lanes_.empty() && opened_ == splits_.size())) return nullptr;
    piece_came_.wait_for(lock, std::chrono::milliseconds(50));
  }
  Lane& lane = lanes_.front();
  delivered_ = std::move(lane.slots.front());
  lane.slots.pop_front();
  --held_;
  if (!delivered_->cached) held_bytes_ -= held_bytes(delivered_->piece);
  if (lane.ended && lane.slots.empty()) lanes_.pop_front();
  lock.unlock();
  work_came_.notify_all();

  if (delivered_->failure) std::rethrow_exception(std::exchange(delivered_->failure, nullptr));
  const Piece& piece = delivered_->cached ? *delivered_->cached : delivered_->piece;
  if (recorder_ && whole_split_ && !delivered_->cached) recorder_->add(piece);
  whole_split_ |= piece.last;
  return &piece;
}

void PieceStream::serve() {
  Transformer transformer(schema_);
  std::unique_lock lock(mutex_);
  for (;;) {
    Lane* lane = nullptr;
    work_came_.wait(lock, [&] { return stopping_ || (lane = find_work()) != nullptr; });
    if (stopping_) return;
    lane->busy = true;
    Slot& slot = add_slot(*lane);
    lock.unlock();
    SplitReader::Task task = fetch(*lane, slot);
    lock.lock();
    lane->busy = false;
    lane->ended = !task;
    lock.unlock();
    work_came_.notify_one();

    try {
      auto chunk = std::make_unique<Chunk>();
      if (task) std::exchange(task, nullptr)(*chunk);
      slot.piece.fill(std::move(chunk), source_.info(slot.piece.split).text, transformer,
                      source_.options.spelling);
    } catch (...) {
      slot.failure = std::current_exception();
    }
    lock.lock();
    held_bytes_ += held_bytes(slot.piece);
    slot.ready = true;
    piece_came_.notify_one();
  }
}

SplitReader::Task PieceStream::fetch(Lane& lane, Slot& slot) {
  try {
    if (!lane.reader) lane.reader = source_.open(lane.split, lane.start);
    if (SplitReader::Task task = lane.reader->next()) return task;
  } catch (...) {
    slot.failure = std::current_exception();
  }
  lane.reader.reset();
  slot.piece.last = true;
  return nullptr;
}

// The first lane always has room for a piece a thread, whatever the later ones hold.
PieceStream::Lane* PieceStream::find_work() {
  const size_t depth = source_.options.threads + 1;
  const auto has_room = [&](size_t split) {
    return held_ < 2 * depth || (source_.info(split).serial && held_bytes_ < bytes_ahead);
  };
  for (;; open_lane()) {
    for (Lane& lane : lanes_) {
      if (lane.busy || lane.ended) continue;
      if (&lane == &lanes_.front() ? lane.slots.size() < depth : has_room(lane.split)) return &lane;
    }
    if (!may_open() || !has_room(splits_[opened_])) return nullptr;
  }
}

bool PieceStream::may_open() const {
  return opened_ < splits_.size() && std::ranges::all_of(
                                         lanes_,
                                         [this](const Lane& lane) {
                                           return lane.ended ||
                                                  (lane.busy && source_.info(lane.split).serial);
                                         });
}

void PieceStream::open_lane() {
  Lane& lane = lanes_.emplace_back();
  if (opened_ == 0) lane.start = start_;
  lane.split = splits_[opened_++];
  if (!source_.options.cache) return;
  const std::shared_ptr<SpellingKeeper> keeper = source_.options.spelling.keeper.lock();
  for (auto& piece : source_.options.cache->find(lane.split, keeper ? keeper->id() : 0)) {
    if (lane.slots.empty() && !lane.start.empty() && piece->place != lane.start) continue;
    lane.slots.push_back(std::make_unique<Slot>(Slot{.cached = std::move(piece), .ready = true}));
    lane.ended = true;
    ++held_;
  }
  piece_came_.notify_one();
}

PieceStream::Slot& PieceStream::add_slot(Lane& lane) {
  if (spare_.empty()) spare_.push_back(std::make_unique<Slot>());
  Slot& slot = *lane.slots.emplace_back(std::move(spare_.back()));
  spare_.pop_back();
  ++held_;
  slot.ready = false;
  slot.piece.reset(lane.split);
  return slot;
}

}  // namespace embertide
