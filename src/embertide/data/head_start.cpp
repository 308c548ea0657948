#include "embertide/data/head_start.h"

#include "embertide/data/piece_stream.h"

namespace embertide {

HeadStart::HeadStart() = default;
HeadStart::~HeadStart() = default;

std::shared_ptr<HeadStart> HeadStart::on(const std::shared_ptr<Source>& source,
                                         const Schema& schema, std::vector<uint32_t> splits) {
  auto start = std::make_shared<HeadStart>();
  start->source_ = source;
  start->splits_ = splits;
  start->pieces_ = std::make_unique<PieceStream>(*source, schema, std::move(splits), Place{});
  source->head_start = start;
  return start;
}

std::unique_ptr<PieceStream> HeadStart::take(const std::vector<uint32_t>& splits) {
  const std::scoped_lock lock(mutex_);
  return splits == splits_ ? std::move(pieces_) : nullptr;
}

void HeadStart::close() { take(splits_); }

}  // namespace embertide
