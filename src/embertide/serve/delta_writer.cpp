#include "embertide/serve/delta_writer.h"

#include "embertide/base/error.h"
#include "embertide/serve/encode.h"

namespace embertide {
namespace {

constexpr size_t values_at_once = size_t{1} << 18;

}  // namespace

DeltaWriter::DeltaWriter(std::shared_ptr<Model> model, const std::string& exported)
    : model_(std::move(model)), tables_(model_->store()) {
  const FolderReader saved(local_file_system(), exported);
  definition_ = saved.content()["definition"];
  coding_ = saved.content()["coding"];
  revision_ = Revision::of(saved.content()["revision"]);
  attachments_ = read_attachments(saved);
  const std::scoped_lock lock(tables_.store());
  if (revision_.steps != tables_.store().steps()) invalid(exported, " is of another step");
  log_ = std::make_unique<ChangeLog>(tables_.store());
}

DeltaWriter::~DeltaWriter() {
  const std::scoped_lock lock(tables_.store());
  log_.reset();
}

uint64_t DeltaWriter::write_table(Table& table, ExportWriter& rows, ExportWriter& removed,
                                  uint64_t digest) {
  const RowCoding coding = parse_coding(coding_);
  const size_t dim = table.dim();
  Buffer<std::byte> coded(coded_bytes(coding, dim));
  SlotWriter changed = rows.begin(coded.size(), 0);
  SlotWriter gone = removed.begin(0, 0);
  std::unique_lock lock(tables_.store());
  std::span<const Key> rest = log_->keys(table);
  lock.unlock();
  Buffer<Key> present;
  Buffer<float> values;
  while (!rest.empty()) {
    const std::span keys = rest.first(std::min(rest.size(), ceil_div(values_at_once, dim)));
    rest = rest.subspan(keys.size());
    present.clear();
    present.append(keys);
    values.resize(keys.size() * dim);
    present.truncate(
        tables_.read_present(table, present, packed_matrix(values.data(), keys.size(), dim)));
    for (size_t place = 0; const Key key : keys) {
      digest = substream(digest, key);
      if (place == present.size() || present[place] != key) {
        gone.add(mix64(key), SlotTable::zeros());
        continue;
      }
      if (!encode_row(coding, {&values[dim * place++], dim}, coded.data())) {
        invalid("the row of key ", key, " in table ", in_quotes(table.name()), " has a value that ",
                coding_.text(), " cannot hold");
      }
      changed.add(mix64(key), coded.data());
      digest = hash_bytes(coded.data(), coded.size(), digest);
    }
  }
  rows.add(changed.finish());
  removed.add(gone.finish());
  return substream(digest, table.number());
}

void DeltaWriter::write(const std::string& out) {
  Store& store = tables_.store();
  FolderWriter folder(local_file_system(), out, "delta");
  ExportWriter rows(folder);
  ExportWriter removed(folder);
  uint64_t digest = hash_text(revision_.id);
  for (const Json& table : definition_["tables"].items()) {
    digest = write_table(store.table(table["name"].text()), rows, removed, digest);
  }
  Attachments attachments = model_->attachments();
  for (const auto& [name, each] : attachments)
    digest = hash_text(cat(digest, each->checksum(), name));
  const std::scoped_lock lock(store);
  const std::span weights = std::as_bytes(model_->weights().values());
  digest = hash_bytes(weights.data(), weights.size(), digest);
  const Revision next = {hex_text(substream(digest, store.steps())), store.steps()};
  const Json network = Json::object({{"weights", folder.write_blob({weights})}});
  const Json content = Json::object({{"rows", rows.finish()},
                                     {"removed", removed.finish()},
                                     {"since", revision_.json()},
                                     {"revision", next.json()},
                                     {"definition", definition_},
                                     {"coding", coding_},
                                     {"record", model_->progress().get("record", Json())},
                                     {"network", network}});
  folder.commit(with_attachments(content, attachments, folder, attachments_));
  attachments_ = std::move(attachments);
  revision_ = next;
  log_->clear();
}

}  // namespace embertide
