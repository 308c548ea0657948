#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "embertide/base/fork.h"
#include "embertide/base/thread_pool.h"
#include "embertide/store/table.h"

namespace embertide {

// Distinct keys of one table: the unit of work for a thread. Within one call to the store, parts
// of the same table must hold keys of different shards.
struct KeyPart {
  Table* table = nullptr;
  std::span<const Key> keys;
  Slot* slots = nullptr;       // one for each key, written by Store::resolve
  float* gradients = nullptr;  // a summed row for each key, read by Store::apply
  // The table's layout when every key last had its slot here. While that lasts, none is looked up.
  uint64_t layout = 0;
};

enum class Access : uint8_t {
  read,   // changes nothing; a missing key gets `no_row`
  train,  // creates missing rows
};

struct StoreOptions {
  uint64_t seed = 0;
  size_t threads = 0;
};

// Owns tables and their rows.
//
// The store is a mutex, and callers hold it across all calls but seed() and threads(). Resolved
// slots stay valid until it is unlocked.
class Store {
 public:
  static constexpr size_t max_tables = 30000;

  explicit Store(const StoreOptions& options);

  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }
  uint64_t seed() const { return seed_; }
  ThreadPool& threads() { return threads_; }

  // Returns the existing table if it has the same name and settings. Tables are never destroyed
  // before the store.
  Table& add_table(const Json& settings);
  Table& table(const std::string& name);
  const std::vector<std::unique_ptr<Table>>& tables() const { return tables_; }
  const std::vector<std::unique_ptr<RowPool>>& pools() const { return pools_; }

  uint64_t steps() const { return steps_; }
  void set_steps(uint64_t steps) { steps_ = steps; }

  void resolve(std::span<KeyPart> parts, Access access);
  // Throws if a gradient is not finite or exceeds `max_gradient`.
  void validate(std::span<const KeyPart> parts);
  // Takes one step with resolved, validated parts. Every table that has a part advances its clock.
  void apply(std::span<const KeyPart> parts);
  // Removes the rows of resolved parts.
  void remove(std::span<const KeyPart> parts);

 private:
  RowPool& pool_of_width(size_t width);
  ThreadPool& threads_for(std::span<const KeyPart> parts);
  void create_rows(const KeyPart& part, const Slot* fresh) const;

  ForkAwareMutex mutex_;
  uint64_t seed_;
  uint64_t steps_ = 0;
  ThreadPool threads_;
  std::vector<std::unique_ptr<RowPool>> pools_;
  std::vector<std::unique_ptr<Table>> tables_;
  std::map<std::string, Table*> by_name_;
  Buffer<Slot> fresh_;
};

}  // namespace embertide
