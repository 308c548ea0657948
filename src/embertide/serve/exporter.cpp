#include "embertide/serve/exporter.h"

#include <cstring>

#include "embertide/base/error.h"
#include "embertide/serve/encode.h"
#include "embertide/serve/export_folder.h"
#include "embertide/serve/row_sorter.h"
#include "embertide/store/saved/attachments.h"
#include "embertide/store/saved/snapshot.h"
#include "embertide/train/structure.h"

namespace embertide {
namespace {

// Without what only training needs, which may differ between two checkpoints.
Json served_definition(const Json& definition) {
  std::vector<Json> tables;
  for (const Json& table : definition["tables"].items()) {
    tables.push_back(Json::object({{"name", table["name"]}, {"dim", table["dim"]}}));
  }
  return Json::object({{"type", definition["type"]},
                       {"schema", definition["schema"]},
                       {"tables", Json::array(tables)},
                       {"inputs", definition["inputs"]},
                       {"layers", definition["layers"]}});
}

struct Job {
  FolderWriter& out;
  const ExportOptions& options;
  FunctionRef<void()> poll;
  size_t rows_done = 0;

  void count_row() {
    if (++rows_done % 65536 == 0) poll();
  }
};

// One state of a model, read table by table and in order of hash.
class State {
 public:
  State(const FolderReader& folder, Job& job)
      : job_(job),
        definition_(served_definition(folder.content()["definition"])),
        row_bytes_(row_sizes(definition_, parse_coding(job.options.coding))),
        weights_(read_weights(folder, Structure(definition_).graph().weight_count())),
        attachments_(read_attachments(folder)),
        digest_(hash_bytes(weights_.data(), weights_.size() * sizeof(float),
                           hash_text(definition_.dump() + job.options.coding))) {
    for (const auto& [name, each] : attachments_) {
      digest_ = substream(digest_, hash_text(each->checksum() + name));
    }
    if (folder.kind() == "export") {
      steps_ = Revision::of(folder.content()["revision"]).steps;
      mapped_ = map_tables(folder, folder.content()["rows"], row_bytes_, Reading::in_order);
    } else {
      steps_ = folder.content()["store"]["steps"].integer();
      sort_rows(folder);
    }
  }

  const Json& definition() const { return definition_; }
  const std::vector<size_t>& row_bytes() const { return row_bytes_; }
  std::span<const float> weights() const { return weights_; }
  const Attachments& attachments() const { return attachments_; }
  uint64_t size(size_t table) const {
    return sorter_ ? sorter_->size(table) : mapped_[table]->size();
  }
  // Once every table has been read to its end.
  Revision revision() const { return {hex_text(substream(digest_, steps_)), steps_}; }

  void start(size_t table) {
    table_ = table;
    cursor_ = sorter_ ? sorter_->cursor(table) : mapped_[table]->cursor();
    digest_ = substream(digest_, table);
  }
  // Null at the table's end.
  const RowCursor* next() {
    if (!cursor_->next()) return nullptr;
    job_.count_row();
    digest_ = hash_bytes(cursor_->row, row_bytes_[table_], substream(digest_, cursor_->hash));
    return cursor_.get();
  }

 private:
  void sort_rows(const FolderReader& folder) {
    RowSorter& sorter = *(sorter_ = std::make_unique<RowSorter>(
                              row_bytes_, job_.out.create(unique_file_name("tmp"), Caching::normal),
                              job_.options.memory));
    std::vector<std::string> names;
    for (const Json& table : definition_["tables"].items()) names.push_back(table["name"].text());
    const RowCoding coding = parse_coding(job_.options.coding);
    scan_rows(folder, names, [&](size_t table, Key key, std::span<const float> values) {
      job_.count_row();
      if (coded_bytes(coding, values.size()) != row_bytes_[table]) {
        fail(ErrorKind::damaged, folder.folder(), " is damaged: its tables have other widths");
      }
      if (encode_row(coding, values, sorter.add(table, mix64(key)))) return;
      invalid("the row of key ", key, " in table ", in_quotes(names[table]), " has a value that ",
              job_.options.coding, " cannot hold");
    });
    sorter.finish();
  }

  Job& job_;
  Json definition_;
  std::vector<size_t> row_bytes_;
  Buffer<float> weights_;
  Attachments attachments_;
  uint64_t digest_;
  uint64_t steps_ = 0;
  std::unique_ptr<RowSorter> sorter_;
  SlotTables mapped_;
  size_t table_ = 0;
  std::unique_ptr<RowCursor> cursor_;
};

Json write_whole(State& model, FolderWriter& out) {
  ExportWriter rows(out);
  for (size_t table = 0; table < model.row_bytes().size(); ++table) {
    SlotWriter writer = rows.begin(model.row_bytes()[table], model.size(table));
    model.start(table);
    while (const RowCursor* each = model.next()) writer.add(each->hash, each->row);
    rows.add(writer.finish());
  }
  return Json::object({{"rows", rows.finish()}});
}

void compare_table(State& before, State& after, size_t table, SlotWriter& changed,
                   SlotWriter& removed) {
  before.start(table);
  after.start(table);
  const RowCursor* old_row = before.next();
  while (const RowCursor* new_row = after.next()) {
    for (; old_row != nullptr && old_row->hash < new_row->hash; old_row = before.next()) {
      removed.add(old_row->hash, SlotTable::zeros());
    }
    const bool known = old_row != nullptr && old_row->hash == new_row->hash;
    if (!known || std::memcmp(old_row->row, new_row->row, after.row_bytes()[table]) != 0) {
      changed.add(new_row->hash, new_row->row);
    }
    if (known) old_row = before.next();
  }
  for (; old_row != nullptr; old_row = before.next())
    removed.add(old_row->hash, SlotTable::zeros());
}

Json write_changes(State& before, State& after, FolderWriter& out) {
  ExportWriter rows(out);
  ExportWriter keys(out);
  for (size_t table = 0; table < after.row_bytes().size(); ++table) {
    SlotWriter changed = rows.begin(after.row_bytes()[table], 0);
    SlotWriter removed = keys.begin(0, 0);
    compare_table(before, after, table, changed, removed);
    rows.add(changed.finish());
    keys.add(removed.finish());
  }
  return Json::object({{"rows", rows.finish()}, {"removed", keys.finish()}});
}

void check_base(const FolderReader& base, const FolderReader& model, const std::string& coding) {
  if (base.kind() != "model" && base.kind() != "export") {
    invalid("a delta starts from a model or an export, but ", base.folder(), " holds ",
            a_or_an(base.kind()));
  }
  if (base.content().get("coding", coding).text() != coding) {
    invalid(base.folder(), " has ", base.content()["coding"].text(),
            " rows, so a delta from it cannot have ", coding, " rows");
  }
  if (served_definition(base.content()["definition"]).dump() !=
      served_definition(model.content()["definition"]).dump()) {
    invalid(base.folder(), " and ", model.folder(), " differ in their features or layers, so no ",
            "delta joins them; export the newer one whole");
  }
}

}  // namespace

void export_model(FileSystem& files, const std::string& model, const std::string& out,
                  const ExportOptions& options, FunctionRef<void()> poll) {
  const FolderReader saved(files, model);
  if (saved.kind() != "model")
    invalid("only a model can be exported, and ", model, " holds ", a_or_an(saved.kind()));
  std::optional<FolderReader> base;
  if (options.since) check_base(base.emplace(files, *options.since), saved, options.coding);

  FolderWriter writer(files, out, base ? "delta" : "export");
  Job job = {writer, options, poll};
  State after(saved, job);
  for (const auto& [name, each] : after.attachments()) each->check();
  Json content;
  if (base && options.since) {
    State before(*base, job);
    content = with_attachments(write_changes(before, after, writer), after.attachments(), writer,
                               before.attachments());
    if (before.revision().id == after.revision().id) {
      invalid(model, " has not changed since ", *options.since, ", so there is no delta");
    }
    // A published export's id is not its digest.
    content = content.with("since", base->content().get("revision", before.revision().json()));
  } else {
    content = with_attachments(write_whole(after, writer), after.attachments(), writer);
  }
  Revision revision = after.revision();
  revision.id = options.id.value_or(revision.id);
  const Json weights = writer.write_blob({std::as_bytes(after.weights())});
  const Json progress = saved.content().get("progress", Json::object({}));
  if (progress.has("record")) content = content.with("record", progress["record"]);
  writer.commit(content.with("definition", after.definition())
                    .with("coding", options.coding)
                    .with("revision", revision.json())
                    .with("network", Json::object({{"weights", weights}})));
}

}  // namespace embertide
