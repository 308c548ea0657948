#pragma once

// Transforms of bags of keys.

#include <span>

#include "embertide/data/batch.h"
#include "embertide/data/faults.h"

namespace embertide {

struct SparseFeature;

inline constexpr size_t max_crossed_keys = 10'000;  // in one row

// The number of bounds that are at most `value`. Without bounds, the whole part of values up to 2,
// and above that 3 more than the whole part of ln(value) squared. Negative values mirror these.
Key bucket_of(float value, std::span<const float> bounds);

// Cuts each bag to its first or last `length` keys.
void truncate_bags(IdColumn& column, size_t length, bool keep_last);

// What a feature does to its keys once it has them: it cuts bags, adds its offset, and hashes.
void finish_bags(const SparseFeature& feature, IdColumn& column);

// Gives a column of one row this many, all alike.
void repeat_bag(IdColumn& column, size_t rows);

// Each row gets a key for every pair of its keys in `first` and `second`. Weights are dropped.
void cross_bags(const IdColumn& first, const IdColumn& second, size_t rows, Faults& faults,
                IdColumn& out);

}  // namespace embertide
