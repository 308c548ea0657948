#pragma once

// The engine's inner loops. They are written once, in cpu/, and compiled for each instruction-set
// level. No level reorders arithmetic, and only matrix products fuse it, so the others give the
// same bits at every level.
//
// Kernels run on the calling thread, check nothing and never throw.

#include <cstddef>
#include <cstdint>

#include "embertide/compute/panels.h"
#include "embertide/compute/row_coding.h"
#include "embertide/compute/row_header.h"
#include "embertide/compute/update_math.h"

namespace embertide {

// A row's place in memory: its index in a matrix whose rows hold weights, then optimizer state.
using Slot = uint32_t;

inline constexpr size_t widest_row = 65536;
alignas(64) inline float zero_row[widest_row];  // not const, or the library would hold its bytes

// Values are centre + scale * f(reach * u), for u uniform on (-1, 1). A bell's f is inverse_erf;
// otherwise f is the identity.
struct Distribution {
  bool bell = false;
  float centre = 0;
  float scale = 0;
  float reach = 1;
};

inline constexpr size_t most_gathered = 16;

// The rows of a run of ids: id i has row slots[unique[i]] of `rows`.
struct IdRows {
  ConstMatrix rows;
  const Slot* slots = nullptr;
  const uint32_t* unique = nullptr;
  bool half = false;            // whether their weights have 16 bits
  const float* kept = nullptr;  // if rows decay: like `slots`, what multiplies each
};

// A key's gradients are added in order, in runs of this many. So are the sums of the runs, and so
// on, until one is left. That tree suits a GPU, and depends on no cut of the work.
inline constexpr uint16_t run_terms = 256;

// Adds the gradients of `count` ids to their keys' sums, in order. Entry i is the id at place
// p = order[i] - first, and adds scales[p] * gradients[bags[p]] to sums[unique[i] - first_key].
struct GradientScatter {
  ConstMatrix gradients;
  float* sums = nullptr;
  const uint32_t* unique = nullptr;
  const uint32_t* order = nullptr;  // null: p = i
  const uint32_t* bags = nullptr;   // null: each id is a bag
  const float* scales = nullptr;    // null: all 1
  const uint16_t* terms = nullptr;  // by place: see FieldIds
  uint16_t* filled = nullptr;       // beside each sum: the terms that it has
  uint32_t first = 0;
  uint32_t first_key = 0;
  size_t count = 0;

  ET_INLINE size_t place(size_t entry) const {
    return order != nullptr ? order[entry] - first : entry;
  }
  ET_INLINE const float* gradient(size_t entry) const {
    return gradients.row(bags != nullptr ? bags[place(entry)] : place(entry));
  }
  ET_INLINE float scale(size_t entry) const { return scales != nullptr ? scales[place(entry)] : 1; }
  ET_INLINE uint16_t terms_of(size_t entry) const {
    return terms != nullptr ? terms[place(entry)] : 1;
  }
};

// Updates row slots[i] from row i of `gradients`, which are packed. Slot 0 stands for no row.
struct RowUpdates {
  Matrix rows;
  RowHeader* headers = nullptr;
  const Slot* slots = nullptr;
  ConstMatrix gradients;
  UpdateMark mark;
  // For rows of 16 bits, which are rounded by their keys and the step's noise.
  bool half = false;
  const uint64_t* keys = nullptr;
  uint64_t noise = 0;
  const float* kept = nullptr;  // if rows decay: what the earlier steps have left of each
};

// out = a b, or out += a b. Element (i, k) of a is a[i * a_row_stride + k * a_col_stride].
struct SmallProduct {
  const float* a = nullptr;
  size_t a_row_stride = 0;
  size_t a_col_stride = 0;
  ConstMatrix b;
  Matrix out;
  bool accumulate = false;
};

struct SparseKernels {
  // Row i of `out` becomes the row of id i.
  void (*gather)(const IdRows& ids, Matrix out);
  // The same for up to `most_gathered` fields of one width and precision, which lie side by side.
  void (*gather_fields)(const IdRows* fields, size_t count, Matrix out);
  // Row b of `out` becomes the sum of ids offsets[b] to offsets[b + 1], times `scales` if given.
  void (*pool)(const IdRows& ids, const uint32_t* offsets, const float* scales, Matrix out);
  // Row i of `out` becomes the values that rows[i] codes.
  void (*decode)(RowCoding coding, const std::byte* const* rows, Matrix out);
  // Rounds to the nearest halves.
  void (*narrow)(const float* values, uint16_t* out, size_t count);
  // From an entry on. Returns the first whose sum has `run_terms` already, or else the count.
  size_t (*scatter)(const GradientScatter& job, size_t entry);
  // Writes row i of `rows`, times `factor`, at out + places[i].
  void (*spread)(ConstMatrix rows, float factor, const uint32_t* places, float* out);
  void (*update_rows)(const Update& update, const RowUpdates& job);
  // The first i whose row of 16 bits could not hold that update, or else the count of rows.
  size_t (*find_overflow)(const Update& update, const RowUpdates& job);
};

struct DenseKernels {
  void (*draw)(const Distribution& distribution, uint64_t stream, float* out, size_t count);
  // Whether every value's magnitude is at most `limit`. A NaN's is not.
  bool (*within)(const float* values, size_t count, float limit);
  // For rules that keep state by value. State array k starts at state + k * state_stride.
  void (*update)(const Update& update, float* weights, float* state, size_t state_stride,
                 const float* gradients, size_t count);
  // out = in, or out += in.
  void (*copy)(ConstMatrix in, Matrix out, bool accumulate);
  // The one column of `out` becomes in . vector.
  void (*dot_rows)(ConstMatrix in, const float* vector, Matrix out);
  void (*small_product)(const SmallProduct& product);
  // values = (values - shift) * scale, after sign(x) log(1 + |x|) if `log` is set.
  void (*standardise)(float* values, size_t count, bool log, float shift, float scale);
};

struct Kernels {
  const char* level;
  size_t vector_bits;
  SparseKernels sparse;
  DenseKernels dense;
  ProductKernels products;
};

// The kernels in use: at first, those of the best level that this CPU has.
const Kernels& kernels();

}  // namespace embertide
