#include "embertide/train/gradients.h"

#include <atomic>
#include <cmath>
#include <numeric>

namespace embertide {

Gradients::Gradients(Model& model) : model_(model) {
  network_.assign(model.graph().weight_count(), 0);
}

void Gradients::set_aside() {
  for (const KeyPart& part : parts_) {
    Table& table = *part.table;
    const FieldIds ids = {.table = &table, .keys = part.keys};
    const ConstMatrix sums = packed_matrix(part.gradients, part.keys.size(), table.dim());
    rows_aside_.try_emplace(table.number(), table)
        .first->second.add({&ids, 1}, {&sums, 1}, model_.store()->threads());
  }
  network_aside_.resize(network_.size());
  kernels().dense.copy(packed_matrix(network_.data(), 1, network_.size()),
                       packed_matrix(network_aside_.data(), 1, network_.size()),
                       batches_aside_++ > 0);
}

void Gradients::bring_back() {
  std::ranges::copy(network_aside_, network_.begin());
  for (float& change : network().subspan(model_.graph().trained_count())) {
    change /= static_cast<float>(batches_aside_);
  }
  parts_.clear();
  for (auto& [number, rows] : rows_aside_) {
    const std::span<KeyPart> own = rows.parts(model_.store()->threads());
    parts_.insert(parts_.end(), own.begin(), own.end());
  }
  model_.store()->resolve(parts_, Access::update);
}

void Gradients::clear() {
  batches_aside_ = 0;
  parts_.clear();
  for (auto& [number, rows] : rows_aside_) rows.clear();
}

std::vector<std::span<float>> Gradients::runs() {
  static constexpr size_t run_values = 16384;
  std::vector<std::span<float>> all;
  const auto add = [&all](std::span<float> values) {
    for (size_t at = 0; at < values.size(); at += run_values) {
      all.push_back(values.subspan(at, std::min(run_values, values.size() - at)));
    }
  };
  add(network().first(model_.graph().trained_count()));
  for (const KeyPart& part : parts_) add({part.gradients, part.keys.size() * part.table->dim()});
  return all;
}

bool Gradients::acceptable() {
  std::vector<std::span<float>> all = runs();
  all.push_back(network().subspan(model_.graph().trained_count()));
  std::atomic<bool> fine{true};
  model_.store()->threads().for_items(all.size() * 256).run(all.size(), [&](size_t i) {
    if (!kernels().dense.within(all[i].data(), all[i].size(), max_gradient)) fine = false;
  });
  return fine;
}

double Gradients::norm() {
  const std::vector<std::span<float>> all = runs();
  std::vector<float> squares(all.size());
  model_.store()->threads().run(all.size(), [&](size_t i) {
    kernels().dense.dot_rows(packed_matrix(all[i].data(), 1, all[i].size()), all[i].data(),
                             packed_matrix(&squares[i], 1, 1));
  });
  return std::sqrt(std::accumulate(squares.begin(), squares.end(), 0.0));
}

void Gradients::scale(float factor) {
  const std::vector<std::span<float>> all = runs();
  model_.store()->threads().run(all.size(), [&](size_t i) {
    for (float& value : all[i]) value *= factor;
  });
}

void Gradients::apply(const StepScale& scale) {
  model_.store()->apply(parts_, scale);
  model_.weights().apply(network_, scale, model_.store()->threads());
}

}  // namespace embertide
