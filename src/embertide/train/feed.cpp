#include "embertide/train/feed.h"

#include <mutex>
#include "embertide/base/trace.h"

namespace embertide {
namespace {

// Two batches keep the disk busy, and a third is being prepared.
constexpr size_t batches_hinted = 2;
constexpr size_t batches_ahead = 3;
// In what a process tells the others with its keys, beside its number of rows.
constexpr uint64_t time_is_up = uint64_t{1} << 63;

Prefetcher<ReadyBatch>::Producer producer(std::shared_ptr<const Model> model,
                                          const std::shared_ptr<FarReader>& shared) {
  // The reader's threads may wait for the GIL, so they end with the producer, on its thread.
  const std::shared_ptr<FarReader> reader(shared.get(), [shared](FarReader*) { shared->close(); });
  return [model = std::move(model), reader](ReadyBatch& ready, const std::atomic<bool>& cancelled) {
    if (!reader->next(ready.batch, cancelled)) return false;
    ready.prepare(*model);
    return true;
  };
}

// With a catalogue, each process reads whole batches, since all have the same candidates.
std::shared_ptr<FarReader> open_reader(Store& store, const std::shared_ptr<Source>& source,
                                       ReadOrder order, const Schema& schema,
                                       const std::shared_ptr<const Catalogue>& catalogue) {
  std::function<void(Batch&)> finish;
  if (catalogue) {
    finish = [catalogue, draws = substream(~order.seed, order.epoch), number = order.first_batch,
              rank = std::exchange(order.rank, 0),
              ranks = std::exchange(order.ranks, 1)](Batch& batch) mutable {
      Batch lists = std::exchange(batch, {});
      catalogue->make_batch(lists, substream(draws, number++), rank, ranks, batch);
    };
  }
  return std::make_shared<FarReader>(
      std::make_unique<BatchReader>(source, schema, order, &store.threads()),
      store.budget().look_ahead, std::move(finish));
}

}  // namespace

Feed::Feed(std::shared_ptr<const Model> model, const std::shared_ptr<Source>& source,
           const ReadOrder& order, const Schema& schema,
           const std::shared_ptr<const Catalogue>& catalogue)
    : model_(std::move(model)),
      store_(*model_->store()),
      reader_(open_reader(store_, source, order, schema, catalogue)),
      far_(*model_),
      batches_(batches_ahead, producer(model_, reader_)) {
  for (ReadyBatch& each : empty_)
    each.batch.reset(catalogue ? catalogue->layout(schema.layout()) : schema.layout());
}

void Feed::start_run(double seconds) {
  clock_.lap();
  seconds_ = seconds;
  over_ = false;
}

bool Feed::run_is_over() const {
  return finished_ || (store_.communicator() != nullptr ? over_ : clock_.seconds() >= seconds_);
}

ReadyBatch* Feed::next() {
  const Span span(Stage::input);
  if (store_.communicator() == nullptr) {
    current_ = batches_.next(seconds_);
    finished_ = batches_.finished();
    return current_;
  }
  if (finished_) return nullptr;
  if (announced_ == nullptr) {
    ReadyBatch* first = batches_.await(1);
    const std::scoped_lock lock(store_);
    announced_ = &announce(first);
  }
  // It has come already, or the reader has ended, perhaps with an error to throw.
  batches_.next(0);
  finished_ = announced_->all_rows == 0;
  return finished_ ? nullptr : announced_;
}

ReadyBatch& Feed::announce(ReadyBatch* coming) {
  ReadyBatch& ready = coming != nullptr ? *coming : empty_[announcements_++ % empty_.size()];
  if (coming == nullptr) ready.prepare(*model_);
  const uint64_t own = ready.batch.samples() | (clock_.seconds() >= seconds_ ? time_is_up : 0);
  const std::vector<uint64_t> tags = ready.send_keys(own);
  ready.all_rows = 0;
  for (size_t rank = 0; rank < tags.size(); ++rank) {
    if (rank == store_.communicator()->rank()) ready.first_row = ready.all_rows;
    ready.all_rows += tags[rank] & ~time_is_up;
    over_ |= (tags[rank] & time_is_up) != 0;
  }
  return ready;
}

void Feed::look_ahead() {
  if (store_.communicator() != nullptr) {
    Span span(Stage::input);
    ReadyBatch* coming = batches_.await(1);
    span.enter(Stage::lookup);
    announced_ = &announce(coming);
    announced_->hint(store_);
    return;
  }
  far_.advance(current_->batch, *reader_);
  for (size_t distance = 1; distance <= batches_hinted; ++distance) {
    if (ReadyBatch* coming = batches_.peek(distance)) coming->hint(store_);
  }
}

}  // namespace embertide
