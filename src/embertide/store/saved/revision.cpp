#include "embertide/store/saved/revision.h"

#include <algorithm>
#include <map>

#include "embertide/base/error.h"

namespace embertide {
namespace {

bool is_renewed(const Json& table) { return table.get("renewed", false).boolean(); }

// An expired row keeps its record until that happens to be reclaimed, so a longer life would bring
// back some rows and not others.
bool reads_alike(const TableSettings& old, const TableSettings& now) {
  const bool lives_longer =
      old.expire_after != 0 && (now.expire_after == 0 || now.expire_after > old.expire_after);
  return old.name == now.name && old.dim == now.dim && old.layout.half() == now.layout.half() &&
         now.optimizer.reads_state_of(old.optimizer) && !lives_longer &&
         (old.min_count == 1 || now.min_count > 1);
}

// Records name their table by its place.
bool can_share_records(const std::vector<Json>& saved, const std::vector<Json>& tables) {
  if (tables.size() < saved.size()) return false;
  return std::equal(saved.begin(), saved.end(), tables.begin(), [](const Json& a, const Json& b) {
    return !is_renewed(b) &&
           reads_alike(TableSettings(a["settings"]), TableSettings(b["settings"]));
  });
}

// Gives the records of a saved store to the tables that succeed its own.
class Copier {
 public:
  Copier(Store& store, const std::vector<Json>& saved, const std::vector<Json>& tables);

  void add(const RowHeader& header, const float* row);
  void flush();

 private:
  // One table's rows, or its counts.
  struct Heir {
    TableSettings before;
    Table* table = nullptr;
    bool renewed = false;
    std::vector<Key> keys;
    std::vector<uint64_t> steps;
    std::vector<float> rows;
  };

  void convert(const Heir& heir, const RowHeader& header, const float* row, float* out);

  Store& store_;
  std::vector<Heir> heirs_;  // by the saved table's number
  size_t waiting_ = 0;
  size_t most_waiting_ = size_t{1} << 14;
  std::vector<float> old_values_;
  std::vector<float> values_;
};

Copier::Copier(Store& store, const std::vector<Json>& saved, const std::vector<Json>& tables)
    : store_(store) {
  std::map<std::string, std::pair<Table*, bool>> by_name;
  for (const Json& entry : tables) {
    Table& table = store.add_table(entry["settings"]);
    by_name[table.name()] = {&table, is_renewed(entry)};
    most_waiting_ = std::min(most_waiting_, store.budget().slice_keys(table.tiers()));
  }
  for (const Json& entry : saved) {
    const TableSettings before(entry["settings"]);
    const auto [table, renewed] = by_name[before.name];
    heirs_.push_back({before, table, renewed});
    heirs_.push_back({before.for_counts(), table != nullptr ? table->counts : nullptr, renewed});
    if (table == nullptr) continue;
    if (table->dim() != before.dim)
      invalid("table ", in_quotes(before.name), " cannot change its width");
    table->decay = saved_decay(entry);
    if (table->settings().optimizer.rule() == before.optimizer.rule())
      table->clock = entry["clock"].integer();
  }
}

void Copier::add(const RowHeader& header, const float* row) {
  Heir& heir = heirs_[header.table];
  const Communicator* others = store_.communicator();
  if (heir.table == nullptr || (others != nullptr && !others->owns(header.key))) return;
  const uint64_t step = heir.renewed ? store_.steps() : uint64_t{header.step};
  if (heir.table->ages.expired(step, store_.steps())) return;
  const size_t at = heir.rows.size();
  heir.rows.resize(at + heir.table->settings().row_width());
  convert(heir, header, row, &heir.rows[at]);
  heir.keys.push_back(header.key);
  heir.steps.push_back(step);
  if (++waiting_ == most_waiting_) flush();
}

void Copier::convert(const Heir& heir, const RowHeader& header, const float* row, float* out) {
  const TableSettings& now = heir.table->settings();
  old_values_.resize(heir.before.layout.values());
  heir.before.layout.read(row, old_values_);
  values_.resize(now.layout.values());
  const float kept = heir.renewed ? heir.table->decay.kept_since(header.step) : 1;
  for (size_t i = 0; i < now.dim; ++i) values_[i] = old_values_[i] * kept;
  now.optimizer.take_over(heir.before.optimizer, std::span(values_).first(now.dim),
                          old_values_.data() + now.dim, values_.data() + now.dim);
  if (!now.layout.holds(values_)) {
    invalid("the row of key ", static_cast<int64_t>(header.key), " in table ", in_quotes(now.name),
            " has a value that its new type cannot hold; keep the table's rows in fp32");
  }
  now.layout.write(values_, out);
}

void Copier::flush() {
  std::vector<Slot> slots;
  for (Heir& heir : heirs_) {
    if (heir.keys.empty()) continue;
    slots.resize(heir.keys.size());
    KeyPart part = {.table = heir.table, .keys = heir.keys, .slots = slots.data()};
    store_.resolve({&part, 1}, Access::assign);
    const size_t width = heir.table->settings().row_width();
    for (size_t i = 0; i < slots.size(); ++i) {
      std::copy_n(&heir.rows[i * width], width, heir.table->pool().row(slots[i]));
      store_.note_change(*heir.table, slots[i], heir.steps[i]);
    }
    // Their memory goes too, or each table would keep its largest share.
    heir.keys = std::vector<Key>();
    heir.steps = std::vector<uint64_t>();
    heir.rows = std::vector<float>();
  }
  waiting_ = 0;
}

}  // namespace

std::shared_ptr<Store> read_revised_store(const FolderReader& folder, StoreOptions options,
                                          const std::vector<Json>& tables) {
  const Json saved = folder.content()["store"];
  std::vector<Json> entries = saved["tables"].items();
  if (can_share_records(entries, tables)) {
    for (size_t i = 0; i < entries.size(); ++i)
      entries[i] = entries[i].with("settings", tables[i]["settings"]);
    return read_store(folder, std::move(options), saved.with("tables", Json::array(entries)));
  }
  options.seed = saved["seed"].integer();
  auto store = std::make_shared<Store>(options);
  store->context().steps = saved["steps"].integer(0, max_steps);
  restore_spellings(*store, folder);
  Copier copier(*store, entries, tables);
  scan_records(folder, [&](const RowHeader& header, const float* row) { copier.add(header, row); });
  copier.flush();
  return store;
}

}  // namespace embertide
