#pragma once

#include <memory>

#include "embertide/base/prefetcher.h"
#include "embertide/base/stopwatch.h"
#include "embertide/train/catalogue.h"
#include "embertide/train/look_ahead.h"
#include "embertide/train/ready_batch.h"

namespace embertide {

// Reads, shuffles and deduplicates a model's coming batches while it computes on the current one.
//
// With a sharded model, next() and look_ahead() are collective, and all processes see the same
// number of batches: one that has run out gets empty ones.
class Feed {
 public:
  // `schema` is the model's, perhaps with a division or a last sparse feature added. With a
  // `catalogue`, it is that of the users' lists.
  Feed(std::shared_ptr<const Model> model, const std::shared_ptr<Source>& source,
       const ReadOrder& order, const Schema& schema,
       const std::shared_ptr<const Catalogue>& catalogue = nullptr);

  // Starts a run of this length. All processes agree on when it is over.
  void start_run(double seconds);
  bool run_is_over() const;

  // The caller's until its next call. Null at the end, or in one process if none came in time. The
  // store must not be locked.
  ReadyBatch* next();
  // Tells the locked store which keys the coming batches have. It must be called once for each
  // batch, when that has its rows, so that reads for it never queue behind these.
  void look_ahead();

  bool finished() const { return finished_; }
  void close() { batches_.close(); }

 private:
  ReadyBatch& announce(ReadyBatch* coming);

  std::shared_ptr<const Model> model_;
  Store& store_;
  std::shared_ptr<FarReader> reader_;
  LookAhead far_;
  Prefetcher<ReadyBatch> batches_;
  ReadyBatch* current_ = nullptr;
  bool finished_ = false;
  Stopwatch clock_;
  double seconds_ = 1;
  // For a sharded model.
  bool over_ = false;
  ReadyBatch* announced_ = nullptr;
  std::array<ReadyBatch, 2> empty_;  // the current one, and the announced one
  size_t announcements_ = 0;
};

}  // namespace embertide
