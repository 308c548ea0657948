#include "embertide/compute/blas.h"

#include <cblas.h>

#include <mutex>
#include <semaphore>

// The bundled OpenBLAS prefixes its symbols, so it cannot clash with another in the process.
#if defined(ET_BUNDLED_BLAS)
#define ET_BLAS(name) scipy_##name
#else
#define ET_BLAS(name) name
#endif

namespace embertide {
namespace {

// The bundled OpenBLAS is built for 64 threads, and has work buffers for no more callers.
constexpr ptrdiff_t max_callers = 64;

// The engine's pool runs tiles in parallel; threads inside the BLAS would fight it.
void use_one_thread() {
#if defined(OPENBLAS_VERSION)
  static std::once_flag once;
  std::call_once(once, [] { ET_BLAS(openblas_set_num_threads)(1); });
#endif
}

CBLAS_TRANSPOSE layout(const Factor& factor) {
  return factor.transposed ? CblasTrans : CblasNoTrans;
}

int narrow(size_t size) { return static_cast<int>(size); }

}  // namespace

void multiply(const Factor& a, const Factor& b, Matrix out, bool accumulate) {
  static std::counting_semaphore<max_callers> callers(max_callers);
  const ProductTally tallied(out, a.cols());
  use_one_thread();
  callers.acquire();
  ET_BLAS(cblas_sgemm)(CblasRowMajor, layout(a), layout(b), narrow(out.rows), narrow(out.cols),
                       narrow(a.cols()), 1, a.matrix.data, narrow(a.matrix.stride), b.matrix.data,
                       narrow(b.matrix.stride), accumulate ? 1 : 0, out.data, narrow(out.stride));
  callers.release();
}

std::string blas_description() {
#if defined(OPENBLAS_VERSION)
  return ET_BLAS(openblas_get_config)();
#else
  return "the system's CBLAS";
#endif
}

}  // namespace embertide
