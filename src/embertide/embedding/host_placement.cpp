#include "embertide/embedding/host_placement.h"

#include <atomic>
#include <numeric>

namespace embertide {
namespace {

// Their size is fixed, so that a sum over them does not depend on the threads.
std::vector<std::span<float>> runs_of(const Gradients& gradients, bool with_statistics) {
  constexpr size_t run_values = 16384;
  std::vector<std::span<float>> runs;
  const auto add = [&](std::span<float> values) {
    for (size_t at = 0; at < values.size(); at += run_values) {
      runs.push_back(values.subspan(at, std::min(size_t{run_values}, values.size() - at)));
    }
  };
  add(gradients.weights);
  if (with_statistics) add(gradients.statistics);
  for (const KeyPart& part : gradients.parts) add(part.gradient_span());
  return runs;
}

}  // namespace

void HostPlacement::gather(std::span<const Gathering> jobs, Values values) {
  size_t ids = 0;
  for (const Gathering& job : jobs) ids += job.lookup->ids();
  each_table(threads_, jobs.size(), ids, [&](size_t i, ThreadPool& threads) {
    jobs[i].lookup->gather(jobs[i].outputs, threads, values ? values->data() : nullptr);
  });
}

bool HostPlacement::within(const Gradients& gradients, float limit) {
  std::vector<KeyPart> unchecked;
  for (const KeyPart& part : gradients.parts) {
    if (!part.checked || limit < max_gradient) unchecked.push_back(part);
  }
  const std::vector<std::span<float>> runs =
      runs_of({unchecked, gradients.weights, gradients.statistics}, true);
  const size_t items = key_count(unchecked) + gradients.weights.size() / 64;
  std::atomic<bool> fine{true};
  threads_.for_items(items).run(runs.size(), [&](size_t i) {
    if (!kernels().dense.within(runs[i].data(), runs[i].size(), limit)) fine = false;
  });
  return fine;
}

double HostPlacement::squares(const Gradients& gradients) {
  const std::vector<std::span<float>> runs = runs_of(gradients, false);
  std::vector<float> sums(runs.size());
  threads_.run(runs.size(), [&](size_t i) {
    kernels().dense.dot_rows(packed_matrix(runs[i].data(), 1, runs[i].size()), runs[i].data(),
                             packed_matrix(&sums[i], 1, 1));
  });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

void HostPlacement::scale(const Gradients& gradients, float factor) {
  const std::vector<std::span<float>> runs = runs_of(gradients, false);
  threads_.run(runs.size(), [&](size_t i) {
    for (float& value : runs[i]) value *= factor;
  });
}

}  // namespace embertide
