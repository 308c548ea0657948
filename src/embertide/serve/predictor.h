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

  const Structure& structure() const { return *structure_; }
  // What a request must have, in this order.
  const std::vector<std::string>& columns() const { return features_.columns; }
  // Of a row of one of the graph's outputs.
  size_t width(size_t output = 0) const { return structure_->graph().output(output).shape.width(); }
  size_t threads() const { return threads_.threads(); }
  std::shared_ptr<const ServedModel> model() const;
  KnownIds& known() { return known_; }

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

  void each_block(size_t rows, bool whole, Task task);

  std::shared_ptr<const ServedModel> model_;
  std::shared_ptr<const Structure> structure_;
  Schema features_;
  ThreadPool threads_;
  size_t block_rows_;
  KnownIds known_;
  std::atomic<size_t> counted_ = 0;  // rows
  mutable ForkAwareMutex mutex_;     // for `model_` and `idle_`
  ForkAwareMutex applying_;
  std::vector<std::unique_ptr<Workspace>> idle_;
};

}  // namespace embertide
