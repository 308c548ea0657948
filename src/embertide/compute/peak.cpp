#include "embertide/compute/peak.h"

#include "embertide/base/buffer.h"
#include "embertide/base/stopwatch.h"
#include "embertide/compute/device_memory.h"
#include "embertide/compute/kernels.h"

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
  // The factors and the output take 28 KiB.
  constexpr size_t rows = 24;
  constexpr size_t side = 64;
  constexpr size_t repeats = 1000;
  const double seconds = shortest_seconds(0.4, [&] {
    threads.run(threads.threads(), [&](size_t) {
      Buffer<float> values;
      values.assign((side + 2 * rows) * side, 0.5F);
      const Matrix all = packed_matrix(values.data(), side + 2 * rows, side);
      const PanelProduct product = {all.row_range(0, rows), all.row(2 * rows), side * panel_width,
                                    all.row_range(rows, 2 * rows)};
      for (size_t i = 0; i < repeats; ++i) kernels().products.multiply(product);
    });
  });
  return 2 * static_cast<double>(rows * side * side * repeats * threads.threads()) / seconds;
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
