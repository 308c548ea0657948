// The kernels over whole buffers: copies, and the check of a step's gradients.

#include <cmath>
#include <cstring>

#include "embertide/base/memory.h"
#include "embertide/cuda/launch.h"

namespace embertide {
namespace {

// Copies a unit of aligned bytes.
template <size_t bytes>
struct CopyUnit {
  ET_ON_DEVICE void operator()(size_t i) const {
#if defined(__CUDACC__)
    using Unit = std::conditional_t<bytes == sizeof(uint4), uint4, uint32_t>;
    static_cast<Unit*>(to)[i] = static_cast<const Unit*>(from)[i];
#else
    std::memcpy(static_cast<char*>(to) + i * bytes, static_cast<const char*>(from) + i * bytes,
                bytes);
#endif
  }

  void* to;
  const void* from;
};

// One level of a tree. Its sums interleave, so that neighbouring threads read neighbouring terms.
template <typename Term>
struct TreeLevel {
  ET_ON_DEVICE void operator()(size_t i) const {
    sums[i] = serial_sum<double>(i, terms, count, term);
  }

  Term term;
  size_t terms;
  size_t count;
  double* sums;
};

struct Listed {
  ET_ON_DEVICE double operator()(size_t i) const { return values[i]; }

  const double* values;
};

// A value beyond the limit spoils the sum.
struct CheckedSquare {
  ET_ON_DEVICE double operator()(size_t item) const {
    const DeviceValues& run = run_of(values, item);
    const float value = run.values[item - run.first_item];
    if (!(::fabsf(value) <= limit)) return NAN;
    return run.statistics ? 0 : value * value;
  }

  Runs<DeviceValues> values;
  float limit;
};

// Returns where the sum will be, within the `room`.
template <typename Term>
const double* tree_sum(Backend& backend, size_t terms, const Term& term, double* room) {
  const size_t count = std::max<size_t>(ceil_div(terms, tree_terms), 1);
  launch(backend, count, TreeLevel<Term>{term, terms, count, room});
  return count == 1 ? room : tree_sum(backend, count, Listed{room}, room + count);
}

}  // namespace

Kernel Backend::any_kernel() { return reinterpret_cast<Kernel>(&run_placed<CopyUnit<16>>); }

void Backend::copy_by_kernel(void* to, const void* from, size_t bytes) {
  const auto places = reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from);
  if ((places | bytes) % 16 == 0) return launch(*this, bytes / 16, CopyUnit<16>{to, from});
  launch(*this, bytes / 4, CopyUnit<4>{to, from});
}

void Backend::copy_matrix(ConstMatrix in, Matrix out, bool accumulate) {
  launch(
      *this, out.rows * out.cols, ET_KERNEL(size_t item) {
        const size_t r = item / out.cols;
        const size_t c = item % out.cols;
        out.row(r)[c] = accumulate ? out.row(r)[c] + in.row(r)[c] : in.row(r)[c];
      });
}

void Backend::scale(const Runs<DeviceValues>& values, float factor, const DeviceVerdict* verdict) {
  launch(
      *this, values.items, ET_KERNEL(size_t item) {
        const DeviceValues& run = run_of(values, item);
        if (run.statistics) return;
        run.values[item - run.first_item] *= verdict != nullptr ? factor * verdict->factor : factor;
      });
}

void Backend::add_losses(const DeviceLosses& job) {
  const double* sum = tree_sum(*this, job.count, Listed{job.losses}, job.room);
  launch(
      *this, 1,
      ET_KERNEL(size_t) { job.verdict->loss = (job.accumulate ? job.verdict->loss : 0) + *sum; });
}

void Backend::survey(const DeviceSurvey& job) {
  const double* squares =
      tree_sum(*this, job.values.items, CheckedSquare{job.values, job.limit}, job.room);
  launch(
      *this, 1, ET_KERNEL(size_t) {
        DeviceVerdict& verdict = *job.verdict;
        if (!job.has_loss) verdict.loss = 0;
        const bool fine = ::fabs(verdict.loss) < INFINITY && *squares >= 0;
        const double factor = job.clip_norm / (::sqrt(*squares) + 1e-6);
        verdict.squares = *squares;
        verdict.factor = job.clip_norm > 0 && factor < 1 ? static_cast<float>(factor) : 1;
        verdict.refused = !fine || (job.follows && verdict.refused);
      });
}

}  // namespace embertide
