#include "embertide/embedding/eager_tables.h"

#include <algorithm>
#include <limits>
#include <mutex>

#include "embertide/base/error.h"

namespace embertide {
namespace {

bool all_finite(const float* values, size_t count) {
  return kernels().dense.within(values, count, std::numeric_limits<float>::max());
}

void check_weights(const FieldIds& ids) {
  if (ids.weights.empty()) return;
  if (ids.weights.size() != ids.keys.size()) {
    invalid("there are ", ids.weights.size(), " weights for ", ids.keys.size(), " ids");
  }
  if (!all_finite(ids.weights.data(), ids.weights.size())) invalid("weights hold NaN or infinity");
}

void check_shape(const char* what, ConstMatrix matrix, size_t rows, const Table& table) {
  if (matrix.rows == rows && matrix.cols == table.dim()) return;
  invalid(what, " for table ", in_quotes(table.name()), " must have shape (", rows, ", ",
          table.dim(), "), not (", matrix.rows, ", ", matrix.cols, ")");
}

// The bags from `begin` that hold at most `slice_ids` ids, or one bag if it is larger.
size_t slice_end(const FieldIds& ids, size_t begin, size_t slice_ids) {
  if (ids.offsets.empty()) return std::min(ids.bags(), begin + slice_ids);
  const auto after = std::ranges::upper_bound(ids.offsets, ids.offsets[begin] + slice_ids);
  return std::max(begin + 1, static_cast<size_t>(after - ids.offsets.begin()) - 1);
}

}  // namespace

Buffer<uint32_t> checked_offsets(std::span<const int64_t> offsets, size_t ids) {
  if (ids > DistinctKeys::max_ids) invalid("bags hold at most ", DistinctKeys::max_ids, " ids");
  if (offsets.empty()) invalid("offsets are empty, but n bags need n + 1 offsets");
  if (offsets.front() != 0) invalid("offsets must start at 0, not at ", offsets.front());
  if (const auto fall = std::ranges::is_sorted_until(offsets); fall != offsets.end()) {
    invalid("offsets go backwards at position ", fall - offsets.begin(), ", from ", *(fall - 1),
            " to ", *fall);
  }
  if (static_cast<size_t>(offsets.back()) != ids) {
    invalid("offsets must end at the number of ids, ", ids, ", not at ", offsets.back(),
            " (n bags need n + 1 offsets)");
  }
  Buffer<uint32_t> narrow(offsets.size());
  std::ranges::transform(offsets, narrow.begin(),
                         [](int64_t offset) { return static_cast<uint32_t>(offset); });
  return narrow;
}

PendingGradients& EagerTables::pending(Table& table) {
  return pending_.try_emplace(table.number(), table).first->second;
}

// Bounds the scratch memory and the pinned rows of a call, however many ids it has.
size_t EagerTables::slice_ids(Table& table) {
  return std::min(size_t{1} << 17, store_->budget().slice_keys(table.tiers()));
}

void EagerTables::each_slice(PackedLookup& lookup, const FieldIds& ids,
                             FunctionRef<void(size_t, size_t)> visit) {
  for (size_t begin = 0, end = 0; begin < ids.bags(); begin = end) {
    end = slice_end(ids, begin, slice_ids(*ids.table));
    const size_t first = ids.offsets.empty() ? begin : ids.offsets[begin];
    const size_t count = (ids.offsets.empty() ? end : ids.offsets[end]) - first;
    slice_offsets_.clear();
    for (size_t bag = begin; bag <= end && !ids.offsets.empty(); ++bag) {
      slice_offsets_.push_back(ids.offsets[bag] - ids.offsets[begin]);
    }
    const FieldIds slice = {ids.table, ids.keys.subspan(first, count), slice_offsets_,
                            ids.weights.empty() ? ids.weights : ids.weights.subspan(first, count),
                            ids.pooling};
    lookup.prepare({&slice, 1}, store_->threads());
    visit(begin, end);
  }
}

void EagerTables::lookup(const FieldIds& ids, Access access, Matrix output) {
  check_weights(ids);
  check_shape("the output", output, ids.bags(), *ids.table);
  const std::scoped_lock lock(*store_);
  PackedLookup* idle = access == Access::train ? pending(*ids.table).idle_lookup() : nullptr;
  PackedLookup& packed = idle != nullptr ? *idle : lookup_;
  // A key that the last slice admits has its row in the first one too.
  if (access == Access::train && ids.table->counts != nullptr &&
      ids.keys.size() > slice_ids(*ids.table)) {
    each_slice(packed, ids, [&](size_t, size_t) { store_->resolve(packed.parts(), access); });
    access = Access::read;
  }
  each_slice(packed, ids, [&](size_t begin, size_t end) {
    store_->resolve(packed.parts(), access);
    const Matrix rows = output.row_range(begin, end);
    packed.gather({&rows, 1}, store_->threads());
  });
}

void EagerTables::add_gradients(const FieldIds& ids, ConstMatrix gradients) {
  check_weights(ids);
  check_shape("gradients", gradients, ids.bags(), *ids.table);
  const std::scoped_lock lock(*store_);
  pending(*ids.table).add(ids, gradients, store_->threads());
}

void EagerTables::step() {
  const std::scoped_lock lock(*store_);
  std::vector<KeyPart> parts;
  for (auto& [number, gradients] : pending_) {
    const std::span<KeyPart> own = gradients.parts(store_->threads());
    parts.insert(parts.end(), own.begin(), own.end());
  }
  const auto clear = [this] {
    for (auto& [number, gradients] : pending_) gradients.clear();
  };
  try {
    store_->validate(parts);
    store_->resolve(parts, Access::update);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::invalid || error.kind() == ErrorKind::over_budget) clear();
    throw;
  }
  store_->apply(parts);
  clear();
}

void EagerTables::assign(Table& table, std::span<const Key> keys, ConstMatrix rows) {
  check_shape("rows", rows, keys.size(), table);
  for (size_t i = 0; i < rows.rows; ++i) {
    if (!all_finite(rows.row(i), rows.cols)) invalid("row ", i, " holds NaN or infinity");
  }
  const std::scoped_lock lock(*store_);
  each_slice(lookup_, {.table = &table, .keys = keys}, [&](size_t begin, size_t end) {
    store_->resolve(lookup_.parts(), Access::assign);
    for (size_t i = begin; i < end; ++i) {
      const Slot slot = lookup_.slot(0, i - begin);
      std::copy_n(rows.row(i), rows.cols, table.pool().row(slot));
      store_->note_change(table, slot);
    }
  });
}

void EagerTables::remove(Table& table, std::span<const Key> keys) {
  const std::scoped_lock lock(*store_);
  pending(table).drop(keys, store_->threads());
  each_slice(lookup_, {.table = &table, .keys = keys},
             [&](size_t, size_t) { store_->remove(lookup_.parts()); });
}

void EagerTables::prefetch(std::span<const FieldIds> fields) {
  const std::scoped_lock lock(*store_);
  if (fields.empty() || !store_->residence().any_on_disk()) return;
  std::vector<FieldIds> bounded(fields.begin(), fields.end());
  size_t total = 0;
  for (FieldIds& field : bounded) {
    const size_t most = slice_ids(*field.table);
    field.keys = field.keys.first(std::min(field.keys.size(), most - std::min(most, total)));
    total += field.keys.size();
  }
  lookup_.prepare(bounded, store_->threads());
  store_->prefetch(lookup_.parts());
}

size_t EagerTables::read_present(Table& table, std::span<Key> keys, Matrix output) {
  check_shape("the output", output, keys.size(), table);
  const std::scoped_lock lock(*store_);
  size_t count = 0;
  each_slice(lookup_, {.table = &table, .keys = keys}, [&](size_t begin, size_t end) {
    store_->resolve(lookup_.parts(), Access::read);
    for (size_t i = begin; i < end; ++i) {
      const Slot slot = lookup_.slot(0, i - begin);
      if (slot == no_row) continue;
      std::copy_n(table.pool().row(slot), output.cols, output.row(count));
      keys[count++] = keys[i];
    }
  });
  return count;
}

}  // namespace embertide
