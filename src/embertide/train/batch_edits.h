#pragma once

// Batches made from others, to ask a model what it would say of them.

#include <span>
#include <string>

#include "embertide/data/schema.h"

namespace embertide {

// `out` gets the features that start at these places of `whole`, to its end, and no targets.
void take_last_features(const Batch& whole, size_t first_dense, size_t first_sparse, Batch& out);

// `out` gets the `rows` of a sample as they would be if one raw column held the values of the
// `donors`, one for each. The schema's last sparse features are the parts of its crosses, in order.
void take_with_donors(const Schema& schema, const Batch& sample, std::span<const uint32_t> rows,
                      std::span<const uint32_t> donors, const std::string& column, Batch& out);

}  // namespace embertide
