#include "embertide/embedding/eager_tables.h"

#include <algorithm>
#include <limits>
#include <mutex>

#include "embertide/base/error.h"
#include "embertide/store/previews.h"

namespace embertide {
namespace {

bool all_finite(const float* values, size_t count) {
  return kernels().dense.within(values, count, std::numeric_limits<float>::max());
}

void check_size(const char* what, ConstMatrix matrix, size_t rows, const Table& table) {
  if (matrix.rows == rows && matrix.cols == table.dim()) return;
  invalid(what, " for table ", in_quotes(table.name()), " must have shape (", rows, ", ",
          table.dim(), "), not (", matrix.rows, ", ", matrix.cols, ")");
}

void check_whole_rows(const char* what, ConstMatrix matrix, size_t rows, const Table& table) {
  const bool with_state = matrix.cols == table.settings().row_width();
  check_size(what, with_state ? matrix.col_range(0, table.dim()) : matrix, rows, table);
}

// The bags from `begin` that hold at most `slice_ids` ids, or one bag if it is larger.
size_t slice_end(const FieldIds& ids, size_t begin, size_t slice_ids) {
  if (ids.offsets.empty()) return std::min(ids.bags(), begin + slice_ids);
  const auto after = std::ranges::upper_bound(ids.offsets, ids.offsets[begin] + slice_ids);
  return std::max(begin + 1, static_cast<size_t>(after - ids.offsets.begin()) - 1);
}

}  // namespace

PendingGradients& EagerTables::pending_in(Pending& pending, Table& table) {
  return pending.try_emplace(table.number(), table).first->second;
}

void EagerTables::check_shape(const char* what, ConstMatrix matrix, const FieldIds& ids) {
  check_size(what, matrix, ids.bags(), *ids.table);
}

void EagerTables::check_rows(const Table& table, size_t count, ConstMatrix rows) {
  check_whole_rows("rows", rows, count, table);
  for (size_t i = 0; i < rows.rows; ++i) {
    if (!all_finite(rows.row(i), rows.cols)) invalid("row ", i, " holds NaN or infinity");
  }
}

// Bounds the scratch memory and the pinned rows of a call, however many ids it has.
size_t EagerTables::slice_ids(Table& table) {
  return std::min(size_t{1} << 17, store_->budget().slice_keys(table.tiers()));
}

void EagerTables::each_slice(const FieldIds& ids, FunctionRef<void(size_t, size_t)> visit) {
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
    lookup_.prepare({&slice, 1}, store_->threads());
    visit(begin, end);
  }
}

template <typename T>
std::vector<EagerTables::Group<T>> EagerTables::by_table(const char* what,
                                                         std::span<const FieldIds> fields,
                                                         std::span<const MatrixView<T>> matrices) {
  std::vector<Group<T>> groups;
  std::map<uint16_t, size_t> places;
  for (size_t i = 0; i < fields.size(); ++i) {
    check_shape(what, matrices[i], fields[i]);
    const size_t place = places.emplace(fields[i].table->number(), groups.size()).first->second;
    groups.resize(places.size());
    groups[place].fields.push_back(fields[i]);
    groups[place].matrices.push_back(matrices[i]);
  }
  return groups;
}

void EagerTables::each_table(size_t tables, size_t ids,
                             FunctionRef<void(size_t, ThreadPool&)> visit) {
  ThreadPool& all = store_->threads();
  ThreadPool& alone = all.for_items(0);
  const bool many = tables >= 4 * all.threads();
  (many ? all.for_items(ids) : alone).run(tables, [&](size_t i) { visit(i, many ? alone : all); });
}

void EagerTables::lookup(std::span<const FieldIds> fields, Access access,
                         std::span<const Matrix> outputs) {
  const Span span(Stage::lookup);
  const std::vector<Group<float>> groups = by_table("the output", fields, outputs);
  const std::scoped_lock lock(*store_);
  for (size_t first = 0, last = 0; first < groups.size(); first = last) {
    size_t room = SIZE_MAX;
    for (size_t ids = 0; last < groups.size(); ++last) {
      ids += id_count(groups[last].fields);
      room = std::min(room, slice_ids(groups[last].table()));
      if (ids > room) break;
    }
    if (last > first) {
      lookup_together(std::span(groups).subspan(first, last - first), access);
    } else {
      lookup_in_slices(groups[last++], access);
    }
  }
}

void EagerTables::lookup_together(std::span<const Group<float>> groups, Access access) {
  spare_lookups_.resize(std::max(spare_lookups_.size(), groups.size()));
  std::vector<PackedLookup*> lookups;
  size_t ids = 0;
  for (const Group<float>& group : groups) {
    PackedLookup* idle = access == Access::train ? pending(group.table()).idle_lookup() : nullptr;
    lookups.push_back(idle != nullptr ? idle : &spare_lookups_[lookups.size()]);
    ids += id_count(group.fields);
  }
  each_table(groups.size(), ids, [&](size_t i, ThreadPool& threads) {
    lookups[i]->prepare(groups[i].fields, threads);
  });

  std::vector<KeyPart> parts;
  for (PackedLookup* lookup : lookups)
    std::ranges::copy(lookup->parts(), std::back_inserter(parts));
  store_->resolve(parts, access);
  auto resolved = parts.begin();
  for (PackedLookup* lookup : lookups) {
    for (KeyPart& part : lookup->parts()) part = *resolved++;
  }
  Previews previews;
  if (access == Access::preview) previews.fill(parts, store_->threads());
  each_table(groups.size(), ids, [&](size_t i, ThreadPool& threads) {
    lookups[i]->gather(groups[i].matrices, threads);
  });
}

void EagerTables::lookup_in_slices(const Group<float>& group, Access access) {
  // A key that the last slice admits has its row in the first one too.
  if (access == Access::train && group.table().counts != nullptr) {
    for (const FieldIds& ids : group.fields) {
      each_slice(ids, [&](size_t, size_t) { store_->resolve(lookup_.parts(), access); });
    }
    access = Access::read;
  }
  for (size_t i = 0; i < group.fields.size(); ++i) {
    each_slice(group.fields[i], [&](size_t begin, size_t end) {
      store_->resolve(lookup_.parts(), access);
      Previews previews;
      if (access == Access::preview) previews.fill(lookup_.parts(), store_->threads());
      const Matrix rows = group.matrices[i].row_range(begin, end);
      lookup_.gather({&rows, 1}, store_->threads());
    });
  }
}

void EagerTables::add_gradients(std::span<const FieldIds> fields,
                                std::span<const ConstMatrix> gradients) {
  add_to(pending_, fields, gradients);
}

void EagerTables::on_device(uintptr_t stream, FunctionRef<void(DeviceLookup&)> work) {
  if (store_->device() == nullptr) invalid("the store has no device");
  if (!device_lookup_) device_lookup_ = std::make_unique<DeviceLookup>(*store_);
  store_->device()->follow(stream);
  work(*device_lookup_);
  store_->device()->lead(stream);
}

void EagerTables::lookup_on_device(std::span<const FieldIds> fields, Access access,
                                   std::span<const Matrix> outputs, uintptr_t stream) {
  const Span span(Stage::lookup);
  for (size_t i = 0; i < fields.size(); ++i) check_shape("the output", outputs[i], fields[i]);
  const std::scoped_lock lock(*store_);
  on_device(stream, [&](DeviceLookup& device) {
    lookup_.prepare(fields, store_->threads());
    store_->resolve(lookup_.parts(), access, Side::device);
    Previews previews;
    if (access == Access::preview) previews.fill(lookup_.parts(), store_->threads());
    device.gather(lookup_, outputs);
  });
}

// Only the sums by key come to the host, where they wait for the step like any others.
void EagerTables::add_gradients_on_device(std::span<const FieldIds> fields,
                                          std::span<const ConstMatrix> gradients,
                                          uintptr_t stream) {
  const Span span(Stage::update);
  for (size_t i = 0; i < fields.size(); ++i) check_shape("gradients", gradients[i], fields[i]);
  PackedLookup lookup;
  Buffer<float> sums;
  lookup.prepare(fields, store_->threads());
  {
    const std::scoped_lock lock(*store_);
    on_device(stream, [&](DeviceLookup& device) {
      device.sum_gradients(lookup, gradients);
      device.bring_sums(lookup, sums);
    });
  }
  std::vector<FieldIds> keys;
  std::vector<ConstMatrix> matrices;
  for (const KeyPart& part : lookup.parts()) {
    keys.push_back({.table = part.table, .keys = part.keys});
    matrices.push_back(packed_matrix(part.gradients, part.keys.size(), part.table->dim()));
  }
  add_gradients(keys, matrices);
}

void EagerTables::add_to(Pending& pending, std::span<const FieldIds> fields,
                         std::span<const ConstMatrix> gradients) {
  const Span span(Stage::update);
  const std::vector<Group<const float>> groups = by_table("gradients", fields, gradients);
  const std::scoped_lock lock(*store_);
  for (const Group<const float>& group : groups) pending_in(pending, group.table());
  each_table(groups.size(), id_count(fields), [&](size_t i, ThreadPool& threads) {
    pending.at(groups[i].table().number()).add(groups[i].fields, groups[i].matrices, threads);
  });
}

void EagerTables::visit_gradients(
    Table& table, FunctionRef<void(std::span<const KeyPart>, std::span<float>)> visit) {
  const std::scoped_lock lock(*store_);
  const std::span<float> values = pending(table).values(store_->threads());
  visit(pending(table).parts(store_->threads()), values);
}

void EagerTables::drop_gradients(Table& table) {
  const std::scoped_lock lock(*store_);
  pending(table).clear();
}

void EagerTables::step() {
  std::vector<TableStep> steps;
  {
    const std::scoped_lock lock(*store_);
    for (Table* table : store_->tables()) steps.push_back({table});
  }
  step(steps);
}

void EagerTables::step(std::span<const TableStep> steps) {
  const Span span(Stage::update);
  std::vector<Table*> tables;
  for (const auto& [table, rate, optimizer] : steps) {
    tables.push_back(table);
    if (!optimizer || optimizer->at(1).rule == table->settings().optimizer.at(1).rule) continue;
    invalid("table ", in_quotes(table->name()), " keeps the state of another kind of optimizer: ",
            table->settings().json["optimizer"].dump());
  }
  share_gradients(tables, 1);
  const std::scoped_lock lock(*store_);
  std::vector<KeyPart> parts;
  std::vector<const TableStep*> by_number(store_->context().tables.size());
  for (const TableStep& step : steps) {
    if (std::exchange(by_number[step.table->number()], &step) != nullptr) continue;
    std::ranges::copy(pending(*step.table).parts(store_->threads()), std::back_inserter(parts));
  }
  const auto clear = [&] {
    for (const TableStep& step : steps) pending(*step.table).clear();
  };
  try {
    together(store_->communicator(), [&] { store_->validate(parts); });
    together(store_->communicator(), [&] { store_->resolve(parts, Access::update); });
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::invalid || error.kind() == ErrorKind::over_budget) clear();
    throw;
  }
  store_->apply(parts, [&](const Table& table) {
    const TableStep& step = *by_number[table.number()];
    return step.optimizer.value_or(table.settings().optimizer).at(table.clock, {step.rate});
  });
  clear();
}

void EagerTables::assign(Table& table, std::span<const Key> keys, ConstMatrix rows) {
  check_rows(table, keys.size(), rows);
  const std::scoped_lock lock(*store_);
  each_slice({.table = &table, .keys = keys}, [&](size_t begin, size_t end) {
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
  each_slice({.table = &table, .keys = keys},
             [&](size_t, size_t) { store_->remove(lookup_.parts()); });
}

void EagerTables::prefetch(std::span<const FieldIds> fields) {
  const Span span(Stage::lookup);
  const std::scoped_lock lock(*store_);
  if (fields.empty() || (store_->device() == nullptr && !store_->residence().any_on_disk())) return;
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
  check_whole_rows("the output", output, keys.size(), table);
  const std::scoped_lock lock(*store_);
  size_t count = 0;
  each_slice({.table = &table, .keys = keys}, [&](size_t begin, size_t end) {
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
