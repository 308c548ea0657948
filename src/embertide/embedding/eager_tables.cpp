#include "embertide/embedding/eager_tables.h"

#include <algorithm>
#include <mutex>

#include "embertide/base/error.h"
#include "embertide/embedding/previews.h"

namespace embertide {
namespace {

void check_size(const char* what, ConstMatrix matrix, size_t rows, const Table& table) {
  if (matrix.rows == rows && matrix.cols == table.dim()) return;
  invalid(what, " for table ", in_quotes(table.name()), " must have shape (", rows, ", ",
          table.dim(), "), not (", matrix.rows, ", ", matrix.cols, ")");
}

void check_whole_rows(const char* what, ConstMatrix matrix, size_t rows, const Table& table) {
  const bool with_state = matrix.cols == table.settings().layout.values();
  check_size(what, with_state ? matrix.col_range(0, table.dim()) : matrix, rows, table);
}

template <typename T>
void check_shapes(const char* what, std::span<const FieldIds> fields,
                  std::span<const MatrixView<T>> matrices) {
  for (size_t i = 0; i < fields.size(); ++i) {
    check_size(what, matrices[i], fields[i].bags(), *fields[i].table);
  }
}

// The bags from `begin` that hold at most `slice_ids` ids, or one bag if it is larger.
size_t slice_end(const FieldIds& ids, size_t begin, size_t slice_ids) {
  if (ids.offsets.empty()) return std::min(ids.bags(), begin + slice_ids);
  const auto after = std::ranges::upper_bound(ids.offsets, ids.offsets[begin] + slice_ids);
  return std::max(begin + 1, static_cast<size_t>(after - ids.offsets.begin()) - 1);
}

}  // namespace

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

void EagerTables::placed(OnStream stream, FunctionRef<void(Placement&)> work) {
  if (!stream) return work(step_.host());
  if (!device_) device_ = Placement::of(*store_, Side::device);
  store_->device()->follow(*stream);
  work(*device_);
  store_->device()->lead(*stream);
}

void EagerTables::lookup(std::span<const FieldIds> fields, Access access,
                         std::span<const Matrix> outputs, OnStream stream) {
  const Span span(Stage::lookup);
  check_shapes("the output", fields, outputs);
  const std::scoped_lock lock(*store_);
  route_->ask(fields, access == Access::train);
  route_->send_keys_of(Route::Call::lookup, access);
  placed(stream, [&](Placement& placement) {
    route_->fetch(outputs, placement, [&](std::span<const Matrix> served, Placement& where) {
      const std::vector<Group> groups = by_table(route_->served(), served);
      where.side() == Side::host ? serve_in_groups(groups, access)
                                 : serve_together(groups, access, where);
    });
  });
}

// As many tables at once as the budget has room for.
void EagerTables::serve_in_groups(std::span<const Group> groups, Access access) {
  for (size_t first = 0, last = 0; first < groups.size(); first = last) {
    size_t room = SIZE_MAX;
    for (size_t ids = 0; last < groups.size(); ++last) {
      ids += id_count(groups[last].fields);
      room = std::min(room, slice_ids(groups[last].table()));
      if (ids > room) break;
    }
    if (last > first) {
      serve_together(groups.subspan(first, last - first), access, step_.host());
    } else {
      serve_in_slices(groups[last++], access);
    }
  }
}

// A table's keys are kept where its gradients will want them.
void EagerTables::serve_together(std::span<const Group> groups, Access access,
                                 Placement& placement) {
  spare_lookups_.resize(std::max(spare_lookups_.size(), groups.size()));
  std::vector<PackedLookup*> lookups;
  size_t ids = 0;
  for (const Group& group : groups) {
    PackedLookup* idle =
        access == Access::train ? step_.held().of(group.table()).idle_lookup() : nullptr;
    lookups.push_back(idle != nullptr ? idle : &spare_lookups_[lookups.size()]);
    ids += id_count(group.fields);
  }
  each_table(store_->threads(), groups.size(), ids, [&](size_t i, ThreadPool& threads) {
    lookups[i]->prepare(groups[i].fields, threads);
  });

  std::vector<KeyPart> parts;
  for (PackedLookup* lookup : lookups)
    std::ranges::copy(lookup->parts(), std::back_inserter(parts));
  store_->resolve(parts, access, placement.side());
  auto resolved = parts.begin();
  for (PackedLookup* lookup : lookups) {
    for (KeyPart& part : lookup->parts()) part = *resolved++;
  }
  Previews previews;
  if (access == Access::preview) previews.fill(parts, store_->threads());
  std::vector<Placement::Gathering> jobs;
  jobs.reserve(groups.size());
  for (size_t i = 0; i < groups.size(); ++i) jobs.push_back({lookups[i], groups[i].matrices});
  placement.gather(jobs, std::nullopt);
}

void EagerTables::serve_in_slices(const Group& group, Access access) {
  // A key that the last slice admits has its row in the first one too.
  if (access == Access::train && group.table().counts != nullptr) {
    for (const FieldIds& ids : group.fields) {
      each_slice(ids, [&](size_t, size_t) { store_->resolve(lookup_.parts(), access); });
    }
    access = Access::read;
  }
  for (size_t i = 0; i < group.fields.size(); ++i) {
    each_slice(group.fields[i], [&](size_t begin, size_t end) {
      const Matrix rows = group.matrices[i].row_range(begin, end);
      serve(*store_, lookup_, access, {&rows, 1}, step_.host());
    });
  }
}

void EagerTables::add_gradients(std::span<const FieldIds> fields,
                                std::span<const ConstMatrix> gradients, OnStream stream) {
  const Span span(Stage::update);
  check_shapes("gradients", fields, gradients);
  const std::scoped_lock lock(*store_);
  placed(stream, [&](Placement& where) { outbox().add(fields, gradients, where.side()); });
}

void EagerTables::share_gradients(std::span<Table* const> tables, float factor) {
  const Span span(Stage::update);
  const std::scoped_lock lock(*store_);
  route_->deliver(tables, factor, step_.held());
}

void EagerTables::visit_gradients(
    Table& table, bool change,
    FunctionRef<void(std::span<const KeyPart>, std::span<float>)> visit) {
  const std::scoped_lock lock(*store_);
  PendingGradients& held = step_.held().on_host(table);
  const std::span<float> values = held.values(change, store_->threads());
  visit(held.parts(store_->threads()), values);
}

std::optional<size_t> EagerTables::sums_on_device(Table& table) {
  const std::scoped_lock lock(*store_);
  PendingGradients& held = step_.held().of(table);
  if (!held.is_on(Side::device)) return std::nullopt;
  return key_count(held.parts(store_->threads()));
}

Matrix EagerTables::device_sums(Table& table, bool change, ConstMatrix like) {
  PendingGradients& held = step_.held().of(table);
  if (!held.is_on(Side::device) || key_count(held.parts(store_->threads())) != like.rows)
    invalid("the gradients changed while they were edited");
  check_size("gradients", like, like.rows, table);
  return packed_matrix(held.values(change, store_->threads()).data(), like.rows, like.cols);
}

void EagerTables::read_gradients(Table& table, Matrix sums, uintptr_t stream) {
  const std::scoped_lock lock(*store_);
  const Matrix own = device_sums(table, false, sums);
  placed(stream, [&](Placement&) { store_->device()->copy_matrix(own, sums, false); });
}

void EagerTables::write_gradients(Table& table, ConstMatrix sums, uintptr_t stream) {
  const std::scoped_lock lock(*store_);
  const Matrix own = device_sums(table, true, sums);
  placed(stream, [&](Placement&) { store_->device()->copy_matrix(sums, own, false); });
}

void EagerTables::drop_gradients(Table& table) {
  const std::scoped_lock lock(*store_);
  for (HeldGradients* held : {&outbox(), &step_.held()}) held->of(table).clear();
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
    if (!optimizer || optimizer->rule() == table->settings().optimizer.rule()) continue;
    invalid("table ", in_quotes(table->name()), " keeps the state of another kind of optimizer: ",
            table->settings().json["optimizer"].dump());
  }
  const std::scoped_lock lock(*store_);
  std::vector<const TableStep*> by_number(store_->context().tables.size());
  for (size_t i = steps.size(); i-- > 0;) by_number[steps[i].table->number()] = &steps[i];
  route_->deliver(tables, 1, step_.held());
  step_.take_held(tables);
  try {
    step_.validate([](const std::string& row) {
      return cat("the gradient of ", row, " is NaN, infinite or beyond ", max_gradient,
                 "; the step was refused whole, and no row changed");
    });
    step_.apply([&](const Table& table) {
      const TableStep& step = *by_number[table.number()];
      return step.optimizer.value_or(table.settings().optimizer).at(table.clock, {step.rate});
    });
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::invalid || error.kind() == ErrorKind::over_budget)
      step_.clear(tables);
    throw;
  }
  step_.clear(tables);
  if (store_->device() != nullptr) store_->device()->submit();
}

void EagerTables::assign(Table& table, std::span<const Key> keys, ConstMatrix rows) {
  check_whole_rows("rows", rows, keys.size(), table);
  for (size_t i = 0; i < rows.rows; ++i) {
    const RowLayout& layout = table.settings().layout;
    if (layout.holds({rows.row(i), rows.cols})) continue;
    invalid("row ", i, " holds NaN or infinity",
            layout.half() ? ", or passes 65504, where fp16 rows end" : "");
  }
  const std::scoped_lock lock(*store_);
  if (store_->communicator() == nullptr) return assign_owned(table, keys, rows);
  constexpr size_t most_values = size_t{1} << 18;
  Buffer<Key> own;
  Buffer<float> values;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (store_->communicator()->owns(keys[i])) {
      own.push_back(keys[i]);
      values.append({rows.row(i), rows.cols});
    }
    if (values.size() < most_values && i + 1 < keys.size()) continue;
    assign_owned(table, own, packed_matrix(values.data(), own.size(), rows.cols));
    own.clear();
    values.clear();
  }
}

void EagerTables::assign_owned(Table& table, std::span<const Key> keys, ConstMatrix rows) {
  each_slice({.table = &table, .keys = keys}, [&](size_t begin, size_t end) {
    store_->resolve(lookup_.parts(), Access::assign);
    for (size_t i = begin; i < end; ++i) {
      const Slot slot = lookup_.slot(0, i - begin);
      table.settings().layout.write({rows.row(i), rows.cols}, table.pool().row(slot));
      store_->note_change(table, slot, store_->steps());
    }
  });
}

void EagerTables::remove(Table& table, std::span<const Key> keys) {
  const std::scoped_lock lock(*store_);
  outbox().on_host(table).drop(keys, store_->threads());
  if (&outbox() != &step_.held()) step_.held().on_host(table).drop(keys, store_->threads());
  each_slice({.table = &table, .keys = keys},
             [&](size_t, size_t) { store_->remove(lookup_.parts()); });
}

void EagerTables::prefetch(std::span<const FieldIds> fields) {
  const Span span(Stage::lookup);
  const std::scoped_lock lock(*store_);
  route_->ask(fields, false);
  route_->send_keys_of(Route::Call::prefetch, Access::read);
  fields = route_->served();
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
      table.settings().layout.read(table.pool().row(slot), {output.row(count), output.cols});
      const float kept = lookup_.kept(0, i - begin);
      for (float& weight : std::span(output.row(count), table.dim())) weight *= kept;
      keys[count++] = keys[i];
    }
  });
  return count;
}

void EagerTables::read_ages(Table& table, std::span<const Key> keys, std::span<int64_t> ages) {
  if (ages.size() != keys.size()) invalid("each key needs one age");
  const std::scoped_lock lock(*store_);
  each_slice({.table = &table, .keys = keys}, [&](size_t begin, size_t end) {
    store_->resolve(lookup_.parts(), Access::read);
    for (size_t i = begin; i < end; ++i) {
      const Slot slot = lookup_.slot(0, i - begin);
      const uint64_t step = table.pool().header(slot).step;
      ages[i] = slot == no_row ? -1 : static_cast<int64_t>(store_->steps() - step);
    }
  });
}

void EagerTables::prepare_ages(Table& table, uint64_t steps) {
  const std::scoped_lock lock(*store_);
  if (steps > max_steps) invalid("a store takes at most ", max_steps, " steps");
  const bool skips = steps > store_->steps();
  if (table.size() > 0 ||
      (skips && std::ranges::any_of(store_->context().expiring, &Table::size))) {
    invalid("ages can be loaded only into empty tables");
  }
  // The rows come with their decay applied, and a past step must not bring it back.
  table.decay = {};
  if (skips) store_->context().steps = steps;
}

void EagerTables::write_ages(Table& table, std::span<const Key> keys,
                             std::span<const int64_t> ages) {
  if (ages.size() != keys.size()) invalid("each key needs one age");
  const std::scoped_lock lock(*store_);
  const uint64_t now = store_->steps();
  for (const int64_t age : ages) {
    if (static_cast<uint64_t>(age) > now) invalid("a row cannot have the age ", age);
  }
  each_slice({.table = &table, .keys = keys}, [&](size_t begin, size_t end) {
    store_->resolve(lookup_.parts(), Access::read);
    for (size_t i = begin; i < end; ++i) {
      const Slot slot = lookup_.slot(0, i - begin);
      if (slot == no_row) continue;
      RowHeader& header = table.pool().header(slot);
      table.ages.remove(header.step, now);
      header.note_change(now - static_cast<uint64_t>(ages[i]));
      table.ages.add(header.step, now);
    }
    ++table.slot_version;  // since a row may now have expired
  });
}

}  // namespace embertide
