#include "embertide/compute/peak.h"

#include "embertide/base/buffer.h"
#include "embertide/base/stopwatch.h"
#include "embertide/compute/device_memory.h"

namespace embertide {
namespace {

double operations(size_t side) { return 2 * static_cast<double>(side * side * side); }

double shortest_seconds(double within, FunctionRef<void()> work) {
  double shortest = 1e9;
  for (const Stopwatch all; all.seconds() < within;) {
    const Stopwatch one;
    work();
    shortest = std::min(shortest, one.seconds());
  }
  return shortest;
}

}  // namespace

double peak_rate(ThreadPool& threads) {
  constexpr size_t side = 768;
  Buffer<float> factor;
  factor.assign(side * side, 0.5F);
  const ConstMatrix square = packed_matrix(factor.data(), side, side);
  Buffer<float> products(side * side * threads.threads());
  const double seconds = shortest_seconds(0.4, [&] {
    threads.run(threads.threads(), [&](size_t i) {
      multiply({square}, {square}, packed_matrix(&products[i * side * side], side, side), false);
    });
  });
  return operations(side) * static_cast<double>(threads.threads()) / seconds;
}

double peak_rate(Device& device) {
  for (size_t side = 512;; side *= 2) {
    DeviceMemory memory(device);
    memory.allocate(2 * side * side * sizeof(float));
    const Matrix square = packed_matrix(memory.floats(), side, side);
    const double seconds = shortest_seconds(0.1, [&] {
      device.multiply({square}, {square}, packed_matrix(square.row(side), side, side), false);
      device.wait(device.mark(Stream::compute));
    });
    if (seconds > 0.01 || side == 4096) return operations(side) / seconds;
  }
}

}  // namespace embertide
