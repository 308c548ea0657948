#include "embertide/serve/predictor.h"

namespace embertide {
namespace {

constexpr size_t least_block_rows = 256;

// A workspace's inputs should stay in the cache.
size_t rows_in_a_block(const Structure& structure) {
  const Layout layout(structure.graph(), Mode::inference, Whole::inputs);
  const size_t row_bytes = layout.row_values(true) * sizeof(float);
  return std::clamp<size_t>((size_t{512} << 10) / row_bytes, least_block_rows, 2048);
}

// A multiple of four where there are rows enough, so that two or four threads end together.
size_t count_blocks(size_t rows, size_t block_rows) {
  return std::min(round_up(ceil_div(rows, block_rows), 4), ceil_div(rows, least_block_rows));
}

}  // namespace

Predictor::Shared::Shared(std::shared_ptr<const Structure> of_model, size_t thread_count)
    : structure(std::move(of_model)),
      features(structure->definition()["schema"], Targets::none),
      threads(thread_count),
      block_rows(rows_in_a_block(*structure)),
      known(structure->fields().size()),
      watched(structure->fields().size()) {}

Predictor::Predictor(const std::string& folder, size_t threads)
    : model_(std::make_shared<ServedModel>(folder)),
      shared_(std::make_shared<Shared>(model_->structure(), threads)) {}

Predictor::Predictor(const Predictor& other) : model_(other.model()), shared_(other.shared_) {}

std::shared_ptr<const ServedModel> Predictor::model() const {
  const std::scoped_lock lock(mutex_);
  return model_;
}

KnownIds& Predictor::watched() {
  shared_->watching = true;
  return shared_->watched;
}

void Predictor::apply(const std::string& delta) {
  const std::scoped_lock one_at_a_time(applying_);
  std::shared_ptr<const ServedModel> next = std::make_shared<ServedModel>(model()->after(delta));
  const std::scoped_lock lock(mutex_);
  model_.swap(next);
}

// The cut depends on the rows alone, so the threads never change a score.
void Predictor::each_block(size_t rows, bool whole, Task task) {
  const std::shared_ptr<const ServedModel> state = model();
  const size_t blocks = whole ? 1 : count_blocks(rows, shared_->block_rows);
  shared_->threads.run(blocks, [&](size_t block) {
    std::unique_ptr<Workspace> space;
    if (const std::scoped_lock lock(shared_->mutex); !shared_->idle.empty()) {
      space = std::move(shared_->idle.back());
      shared_->idle.pop_back();
    }
    if (!space) space = std::make_unique<Workspace>(structure(), shared_->features);
    task(*state, *space, rows * block / blocks, rows * (block + 1) / blocks);
    if (rows / blocks > shared_->block_rows) return;
    const std::scoped_lock lock(shared_->mutex);
    shared_->idle.push_back(std::move(space));
  });
}

void Predictor::predict(std::span<const RawColumn> request, size_t rows, float* scores,
                        size_t output) {
  KnownIds* known =
      rows >= counted_rows || shared_->counted < counted_rows ? &shared_->known : nullptr;
  if (known != nullptr) shared_->counted += rows;
  if (shared_->watching) known = &shared_->watched;
  each_block(rows, false,
             [&](const ServedModel& state, Workspace& space, size_t begin, size_t end) {
               space.take(state, request, begin, end, known);
               structure().write_scores(output, space.forward(state, output, begin),
                                        scores + begin * width(output));
             });
}

void Predictor::with_inputs(std::span<const RawColumn> request, size_t rows,
                            FunctionRef<void(const Workspace&)> visit) {
  if (rows == 0) invalid("the request has no rows");
  each_block(rows, true, [&](const ServedModel& state, Workspace& space, size_t, size_t) {
    space.take(state, request, 0, rows, nullptr);
    visit(space);
  });
}

void Predictor::forward(const Batch& batch, uint64_t rows_before, size_t output, Matrix values,
                        KnownIds& known) {
  each_block(batch.rows, false,
             [&](const ServedModel& state, Workspace& space, size_t begin, size_t end) {
               space.take(state, batch, begin, end, &known);
               kernels().dense.copy(space.forward(state, output, rows_before + begin),
                                    values.row_range(begin, end), false);
             });
}

}  // namespace embertide
