#pragma once

#include "embertide/base/fork.h"
#include "embertide/serve/workspace.h"

namespace embertide {

// Scores rows by an export. Every method is safe from any number of threads, and each call sees one
// state of the model throughout.
class Predictor {
 public:
  // A request of this many rows has its ids counted, and so have the first ones until they have as
  // many rows together. Later small requests pay nothing for that.
  static constexpr size_t counted_rows = 32;

  // `threads` share the blocks of a large request. Zero means every usable core.
  Predictor(const std::string& folder, size_t threads);
  // It has the other's present state, and goes its own way with deltas. They share their threads,
  // workspaces and counts of ids.
  Predictor(const Predictor& other);
  Predictor& operator=(const Predictor&) = delete;

  const Structure& structure() const { return *shared_->structure; }
  // What a request must have, in this order.
  const std::vector<std::string>& columns() const { return shared_->features.columns; }
  // Of a row of one of the graph's outputs.
  size_t width(size_t output = 0) const { return structure().graph().output(output).shape.width(); }
  size_t threads() const { return shared_->threads.threads(); }
  std::shared_ptr<const ServedModel> model() const;
  KnownIds& known() { return shared_->known; }
  // From the first call on, the ids of every request are counted here, and not in `known`.
  KnownIds& watched();

  // If it throws, nothing has changed.
  void apply(const std::string& delta);

  // `scores` gets width(output) values for each row.
  void predict(std::span<const RawColumn> request, size_t rows, float* scores, size_t output = 0);
  // Gives `visit` the network's inputs for the whole request.
  void with_inputs(std::span<const RawColumn> request, size_t rows,
                   FunctionRef<void(const Workspace&)> visit);
  // `values` gets a settled output of decoded rows. `rows_before` is for messages.
  void forward(const Batch& batch, uint64_t rows_before, size_t output, Matrix values,
               KnownIds& known);

 private:
  using Task = FunctionRef<void(const ServedModel&, Workspace&, size_t begin, size_t end)>;

  struct Shared {
    Shared(std::shared_ptr<const Structure> of_model, size_t thread_count);

    std::shared_ptr<const Structure> structure;
    Schema features;
    ThreadPool threads;
    size_t block_rows;
    KnownIds known;
    KnownIds watched;
    std::atomic<bool> watching = false;
    std::atomic<size_t> counted = 0;  // rows
    ForkAwareMutex mutex;             // for `idle`
    std::vector<std::unique_ptr<Workspace>> idle;
  };

  void each_block(size_t rows, bool whole, Task task);

  std::shared_ptr<const ServedModel> model_;
  std::shared_ptr<Shared> shared_;
  mutable ForkAwareMutex mutex_;  // for `model_`
  ForkAwareMutex applying_;
};

}  // namespace embertide
