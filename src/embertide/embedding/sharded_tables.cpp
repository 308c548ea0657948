#include "embertide/embedding/sharded_tables.h"

#include <mutex>

#include "embertide/base/error.h"

namespace embertide {

std::shared_ptr<EagerTables> eager_tables(std::shared_ptr<Store> store) {
  if (store->communicator() == nullptr) return std::make_shared<EagerTables>(std::move(store));
  return std::make_shared<ShardedTables>(std::move(store));
}

void ShardedTables::send_keys(std::span<const KeyPart> parts, Call call, Access access) {
  exchange_.route(parts, communicator().ranks(), access == Access::train);
  const uint64_t tag = static_cast<uint64_t>(call) << 8 | static_cast<uint64_t>(access);
  const std::scoped_lock lock(store());
  const std::vector<uint64_t> tags = exchange_.send_keys(store(), tag);
  if (std::ranges::any_of(tags, [tag](uint64_t each) { return each != tag; })) {
    invalid("the processes are out of step: all must make the same lookups and steps, in one mode");
  }
}

void ShardedTables::ask(std::span<const FieldIds> fields, Access access,
                        std::span<const Matrix> outputs) {
  for (size_t i = 0; i < fields.size(); ++i) check_shape("the output", outputs[i], fields[i]);
  asked_.prepare(fields, store().threads());
  tally_keys(asked_.parts());
  send_keys(asked_.parts(), Call::lookup, access);
  EagerTables::lookup(exchange_.fields(), access, exchange_.served());
  exchange_.send_rows(communicator());
}

void ShardedTables::lookup(std::span<const FieldIds> fields, Access access,
                           std::span<const Matrix> outputs) {
  const Span span(Stage::lookup);
  const std::scoped_lock lock(mutex_);
  ask(fields, access, outputs);
  asked_.gather(outputs, store().threads(), exchange_.rows().data());
}

void ShardedTables::lookup_on_device(std::span<const FieldIds> fields, Access access,
                                     std::span<const Matrix> outputs, uintptr_t stream) {
  const Span span(Stage::lookup);
  const std::scoped_lock lock(mutex_);
  ask(fields, access, outputs);
  const std::scoped_lock store_lock(store());
  on_device(stream,
            [&](DeviceLookup& device) { device.gather(asked_, outputs, exchange_.rows()); });
}

void ShardedTables::add_gradients(std::span<const FieldIds> fields,
                                  std::span<const ConstMatrix> gradients) {
  const std::scoped_lock lock(mutex_);
  add_to(unshared_, fields, gradients);
}

void ShardedTables::share_gradients(std::span<Table* const> tables, float factor) {
  const Span span(Stage::update);
  const std::scoped_lock lock(mutex_);
  std::map<uint16_t, PendingGradients*> chosen;
  for (Table* table : tables) chosen[table->number()] = &pending_in(unshared_, *table);
  std::vector<KeyPart> parts;
  for (const auto& [number, own] : chosen) {
    std::ranges::copy(own->parts(store().threads()), std::back_inserter(parts));
  }
  send_keys(parts, Call::gradients, Access::update);
  exchange_.send_gradients(communicator(), parts, factor, {});
  for (const auto& [number, own] : chosen) own->clear();
  EagerTables::add_gradients(exchange_.fields(), exchange_.served_gradients());
}

void ShardedTables::drop_gradients(Table& table) {
  const std::scoped_lock lock(mutex_);
  pending_in(unshared_, table).clear();
  EagerTables::drop_gradients(table);
}

void ShardedTables::assign(Table& table, std::span<const Key> keys, ConstMatrix rows) {
  check_rows(table, keys.size(), rows);
  constexpr size_t most_values = size_t{1} << 18;
  Buffer<Key> own;
  Buffer<float> values;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (communicator().owns(keys[i])) {
      own.push_back(keys[i]);
      values.append({rows.row(i), rows.cols});
    }
    if (values.size() < most_values && i + 1 < keys.size()) continue;
    EagerTables::assign(table, own, packed_matrix(values.data(), own.size(), rows.cols));
    own.clear();
    values.clear();
  }
}

void ShardedTables::remove(Table& table, std::span<const Key> keys) {
  const std::scoped_lock lock(mutex_);
  pending_in(unshared_, table).drop(keys, store().threads());
  EagerTables::remove(table, keys);
}

void ShardedTables::prefetch(std::span<const FieldIds> fields) {
  const std::scoped_lock lock(mutex_);
  asked_.prepare(fields, store().threads());
  send_keys(asked_.parts(), Call::prefetch, Access::read);
  EagerTables::prefetch(exchange_.fields());
}

}  // namespace embertide
