#include "embertide/serve/served_model.h"

#include "embertide/base/error.h"
#include "embertide/serve/encode.h"

namespace embertide {
namespace {

constexpr uint64_t small_export = uint64_t{256} << 20;

}  // namespace

ServedModel::ServedModel(const std::string& folder, bool serving) {
  const FolderReader saved(local_file_system(), folder);
  if (saved.kind() != "export") {
    invalid(folder, " holds ", a_or_an(saved.kind()), ", not an export",
            saved.kind() == "model" ? "; `embertide export` makes one from it" : "");
  }
  understand(saved, [&] {
    const Json& content = saved.content();
    structure_ = std::make_shared<Structure>(content["definition"]);
    coding_ = parse_coding(content["coding"]);
    revision_ = Revision::of(content["revision"]);
    take_weights(saved);
    attachments_ = read_attachments(saved);
    uint64_t bytes = 0;
    for (const char* array : {"hashes", "rows"}) bytes += content["rows"][array]["bytes"].integer();
    Reading reading = bytes <= small_export ? Reading::densely : Reading::sparsely;
    if (!serving) reading = Reading::in_order;
    tables_ =
        map_tables(saved, content["rows"], row_sizes(content["definition"], coding_), reading);
  });
  changes_.resize(tables_.size());
}

void ServedModel::take_weights(const FolderReader& saved) {
  const Graph& graph = structure_->graph();
  content_ = saved.content();
  weights_ = read_weights(saved, graph.weight_count());
  ThreadPool serial(1);
  plan_weights_ = std::make_unique<PlanWeights>(graph, Mode::inference, &kernels().products);
  plan_weights_->take(weights_, serial);
}

void ServedModel::check_follows(const FolderReader& delta) const {
  const std::string& name = delta.folder();
  if (delta.kind() != "delta") invalid(name, " holds ", a_or_an(delta.kind()), ", not a delta");
  const Json& content = delta.content();
  if (content["definition"].dump() != structure_->definition().dump()) {
    invalid("the delta ", name, " is for a model with other features or layers");
  }
  if (parse_coding(content["coding"]) != coding_) {
    invalid("the delta ", name, " has ", content["coding"].text(), " rows, and the model has not");
  }
  const Revision from = Revision::of(content["since"]);
  const Revision to = Revision::of(content["revision"]);
  if (from.id == revision_.id) return;
  if (to.id == revision_.id) invalid("the delta ", name, " has been applied already");
  const char* cause = "it starts from other rows or weights";
  if (from.steps > revision_.steps) cause = "a delta before it is missing";
  if (from.steps < revision_.steps) cause = "it is repeated or out of order";
  invalid("the delta ", name, " leads from step ", from.steps, " to ", to.steps,
          ", and the model is at step ", revision_.steps, ": ", cause);
}

ServedModel ServedModel::after(const std::string& delta) const {
  const FolderReader saved(local_file_system(), delta);
  check_follows(saved);
  ServedModel next;
  next.structure_ = structure_;
  next.coding_ = coding_;
  next.tables_ = tables_;
  next.changes_ = changes_;
  understand(saved, [&] {
    const Json& content = saved.content();
    next.revision_ = Revision::of(content["revision"]);
    next.take_weights(saved);
    next.attachments_ = read_attachments(saved, attachments_);
    for (const auto& [name, each] : next.attachments_) {
      if (each != find_attachment(attachments_, name)) each->check();
    }
    const std::vector<size_t> sizes = row_sizes(structure_->definition(), coding_);
    const SlotTables changed = map_tables(saved, content["rows"], sizes, Reading::densely);
    const SlotTables removed =
        map_tables(saved, content["removed"], std::vector<size_t>(sizes.size()), Reading::densely);
    for (size_t table = 0; table < sizes.size(); ++table) {
      const uint64_t count = changed[table]->size() + removed[table]->size();
      if (count == 0) continue;
      RowCursors cursors;
      for (const auto& each : {changed[table], removed[table]}) {
        if (each->size() > 0) cursors.push_back(each->cursor());
      }
      std::shared_ptr<const ChangedRows>& own = next.changes_[table];
      if (!own) own = std::make_shared<ChangedRows>(sizes[table]);
      own = own->after(*merged(std::move(cursors)), count);
    }
  });
  return next;
}

void ServedModel::check() const {
  for (const auto& table : tables_) table->check_all();
  for (const auto& [name, each] : attachments_) each->check();
}

void ServedModel::save(const std::string& folder) const {
  FolderWriter out(local_file_system(), folder, "export");
  ExportWriter rows(out);
  const std::vector<size_t> sizes = row_sizes(structure_->definition(), coding_);
  for (size_t table = 0; table < sizes.size(); ++table) {
    const auto each_row = [&](FunctionRef<void(const RowCursor&)> visit) {
      RowCursors cursors;
      cursors.push_back(tables_[table]->cursor());
      if (changes_[table]) cursors.push_back(changes_[table]->cursor());
      for (const auto each = merged(std::move(cursors)); each->next();) {
        if (each->row != SlotTable::zeros()) visit(*each);
      }
    };
    uint64_t count = 0;
    each_row([&](const RowCursor&) { ++count; });
    SlotWriter writer = rows.begin(sizes[table], count);
    each_row([&](const RowCursor& each) { writer.add(each.hash, each.row); });
    rows.add(writer.finish());
  }
  const Json network = Json::object({{"weights", out.write_blob({std::as_bytes(weights())})}});
  const Json content = Json::object({{"rows", rows.finish()},
                                     {"definition", content_["definition"]},
                                     {"coding", content_["coding"]},
                                     {"revision", content_["revision"]},
                                     {"record", record()},
                                     {"network", network}});
  out.commit(with_attachments(content, attachments_, out));
}

void ServedModel::hint(size_t table, std::span<const Key> keys) const {
  tables_[table]->hint(keys);
}

size_t ServedModel::find(size_t table, std::span<const Key> keys, const std::byte** rows) const {
  const size_t exported = tables_[table]->find(keys, rows);
  if (!changes_[table]) return exported;
  changes_[table]->overlay(keys, rows);
  const auto unknown = std::count(rows, rows + keys.size(), SlotTable::zeros());
  return keys.size() - static_cast<size_t>(unknown);
}

}  // namespace embertide
