// Compiled once for each level. The build defines ET_LEVEL_NAME and ET_LEVEL_KERNELS.

#include "embertide/compute/cpu/dense_loops.h"
#include "embertide/compute/cpu/small_product.h"
#include "embertide/compute/cpu/sparse_loops.h"

namespace embertide {

extern constinit const Kernels ET_LEVEL_KERNELS = {
    .level = ET_LEVEL_NAME,
    .sparse = {.gather = gather,
               .pool = pool,
               .decode = decode,
               .scatter = scatter,
               .spread = spread,
               .update_rows = update_rows},
    .dense = {.draw = draw,
              .within = within,
              .update = update,
              .copy = copy,
              .activate = activate,
              .activation_gradient = activation_gradient,
              .add_rows = add_rows,
              .dot_rows = dot_rows,
              .outer = outer,
              .dropout = dropout,
              .cross = cross,
              .cross_gradient = cross_gradient,
              .pair_sum = pair_sum,
              .pair_sum_gradient = pair_sum_gradient,
              .small_product = small_product,
              .standardise = standardise},
};

}  // namespace embertide
