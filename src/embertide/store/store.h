#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "embertide/base/fork.h"
#include "embertide/dist/communicator.h"
#include "embertide/store/memory/device_tier.h"
#include "embertide/store/memory/fresh_slots.h"
#include "embertide/store/memory/residence.h"
#include "embertide/store/spelling/spellings.h"

namespace embertide {

class ChangeLog;

// What resolving does for a key with no row. Unless it makes one, the key gets `no_row`.
enum class Access : uint8_t {
  read,     // nothing
  preview,  // nothing, but a lookup shows the row that it would get at once
  train,    // counts its ids, and makes a row once the table's min_count is reached
  update,   // makes a row only if the table admits every key
  assign,   // makes a row
};

struct StoreOptions {
  uint64_t seed = 0;
  size_t threads = 0;
  BudgetOptions budget;
  DiskOptions disk;
  // If given, the store is a shard, which holds only the keys that this process owns.
  std::shared_ptr<Communicator> communicator;
  // If given, rows are trained there, in a cache of `device_memory` bytes. No two stores share one.
  std::shared_ptr<Device> device;
  size_t device_memory = 0;
};

// Owns tables and their rows, and gives keys their life cycle: counted, admitted, trained, expired.
//
// The store is a mutex, and callers hold it across all calls but seed(), threads(),
// communicator() and device(). Resolved slots are pinned until the next call that resolves, applies
// or saves.
class Store {
 public:
  static constexpr size_t max_tables = 30000;

  explicit Store(const StoreOptions& options);

  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }
  uint64_t seed() const { return seed_; }
  ThreadPool& threads() { return threads_; }
  Communicator* communicator() const { return communicator_.get(); }
  Device* device() const { return device_.get(); }
  DeviceTier* device_tier() { return device_tier_.get(); }
  bool has_halves() const { return has_halves_; }
  uint64_t steps() const { return context_.steps; }
  StoreContext& context() { return context_; }
  Budget& budget() { return budget_; }
  Residence& residence() { return residence_; }
  void set_change_log(ChangeLog* log) { change_log_ = log; }

  // Sets what the rest of the process is expected to take, and checks the budget before a run.
  void reserve(size_t outside, size_t batch_rows);

  // Null unless the store keeps how ids are spelled. Once it does, it is saved with them.
  const std::shared_ptr<Spellings>& spellings() const { return spellings_; }
  void keep_spellings(SpellingRuns saved = {});

  // Returns the existing table if it has the same name and settings. Tables are never destroyed
  // before the store.
  Table& add_table(const Json& settings);
  Table& table(const std::string& name);
  // Without the tables of counts.
  const std::vector<Table*>& tables() const { return tables_; }

  // If it throws, no row, count or age has changed. Unless it is for an update, or the rows will be
  // read on the device, their values in RAM are then current.
  void resolve(std::span<KeyPart> parts, Access access, Side reader = Side::host);
  // Starts to fetch the parts' rows from disk, and from RAM to the device. It never changes a
  // result.
  void prefetch(std::span<const KeyPart> parts);
  // Takes one step with resolved parts. Every table that has a part advances its clock, which
  // `update_of` then sees. The gradient of a key with no row is dropped. With rows of 16 bits it is
  // collective, and if one would overflow, it throws and changes nothing.
  void apply(std::span<const KeyPart> parts, FunctionRef<Update(const Table&)> update_of,
             const StepOnDevice& device);
  // Records that the caller has written to a resolved row, as of this count of steps.
  void note_change(Table& table, Slot slot, uint64_t step);
  // Removes the keys' rows and counts.
  void remove(std::span<const KeyPart> parts);

 private:
  Table& make_table(TableSettings settings);
  std::vector<KeyPart> with_counts(std::span<const KeyPart> parts);
  std::vector<size_t> make_rows(std::span<const KeyPart> all, size_t counted, Access access,
                                std::span<size_t> missing);
  void drop_expired(std::span<const KeyPart> parts, std::span<size_t> missing);
  void find_kept(std::span<const KeyPart> parts);
  void create_missing(std::span<const KeyPart> parts, std::span<const size_t> missing);
  void check_range(std::span<const KeyPart> parts, std::span<const Update> updates, Side gradients);
  void record_decay(std::span<const Update> updates);
  void update_part(const KeyPart& part, const Update& update) const;
  void sweep();

  ForkAwareMutex mutex_;
  uint64_t seed_;
  std::shared_ptr<Communicator> communicator_;
  std::shared_ptr<Device> device_;
  ThreadPool threads_;
  Budget budget_;
  Disk disk_;
  StoreContext context_;
  Residence residence_;
  std::deque<Table> owned_;
  std::vector<Table*> tables_;
  std::map<std::string, Table*> by_name_;
  std::unique_ptr<DeviceTier> device_tier_;
  std::shared_ptr<Spellings> spellings_;
  FreshSlots fresh_;
  Buffer<Slot> count_slots_;
  ChangeLog* change_log_ = nullptr;
  bool has_halves_ = false;
  bool made_for_update_ = false;  // whether the last resolve was for one, and made the fresh rows
};

}  // namespace embertide
