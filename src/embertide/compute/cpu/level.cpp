// Compiled once for each level. The build defines ET_LEVEL_NAME and ET_LEVEL_KERNELS.

#include "embertide/compute/cpu/dense_loops.h"
#include "embertide/compute/cpu/float_product.h"
#include "embertide/compute/cpu/small_product.h"
#include "embertide/compute/cpu/sparse_loops.h"

namespace embertide {

extern constinit const Kernels ET_LEVEL_KERNELS = {
    .level = ET_LEVEL_NAME,
#if defined(__AVX512F__)
    .vector_bits = 512,
#elif defined(__AVX2__)
    .vector_bits = 256,
#else
    .vector_bits = 128,
#endif
    .sparse = {.gather = gather,
               .gather_fields = gather_fields,
               .pool = pool,
               .decode = decode,
               .narrow = narrow,
               .scatter = scatter,
               .spread = spread,
               .update_rows = update_rows,
               .find_overflow = find_overflow},
    .dense = {.draw = draw,
              .within = within,
              .update = update,
              .copy = copy,
              .dot_rows = dot_rows,
              .small_product = small_product,
              .standardise = standardise},
    .products = {.name = ET_LEVEL_NAME,
                 .pack = pack_floats,
                 .pack_rows = pack_floats,
                 .multiply = fastest_product<FloatUnit>},
};

}  // namespace embertide
