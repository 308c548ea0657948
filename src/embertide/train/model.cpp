#include "embertide/train/model.h"

#include <mutex>

#include "embertide/base/error.h"
#include "embertide/store/saved/revision.h"

namespace embertide {

Model::Model(Json given, std::shared_ptr<Store> store)
    : Structure(std::move(given)),
      store_(std::move(store)),
      weights_(graph(), definition()["optimizer"], store_->seed(), store_->device()) {
  const std::scoped_lock lock(*store_);
  for (const Json& table : definition()["tables"].items()) {
    tables_.push_back(&store_->add_table(table));
  }
}

void Model::save(const std::string& folder) {
  const std::scoped_lock lock(*store_);
  save_store(*store_, store_->context().disk.files(), folder, "model", [&](FolderWriter& writer) {
    const Json weights = writer.write_blob({std::as_bytes(weights_.whole())});
    const Json network = Json::object({{"weights", weights}, {"clock", weights_.clock()}});
    const Json content =
        Json::object({{"definition", definition()}, {"network", network}, {"progress", progress_}});
    return with_attachments(content, attachments_, writer);
  });
}

Attachments Model::attachments() const {
  const std::scoped_lock lock(*store_);
  return attachments_;
}

void Model::attach(const std::string& name, std::shared_ptr<const Attachment> attachment) {
  const std::scoped_lock lock(*store_);
  attachments_.erase(name);
  if (attachment) attachments_.emplace(name, std::move(attachment));
}

std::shared_ptr<Model> Model::load(const std::string& folder, const StoreOptions& options) {
  const FolderReader reader(*options.disk.files, folder);
  return read(reader, [&] { return read_store(reader, options); });
}

std::shared_ptr<Model> Model::load_network(const std::string& folder) {
  const StoreOptions options = {.threads = 1};
  return read(FolderReader(*options.disk.files, folder),
              [&] { return std::make_shared<Store>(options); });
}

std::shared_ptr<Model> Model::load_rows(const std::string& folder, const StoreOptions& options,
                                        const Json& definition, const Json& tables) {
  const FolderReader reader(*options.disk.files, folder);
  const std::shared_ptr<Store> store = read_revised_store(reader, options, tables.items());
  auto model = std::make_shared<Model>(definition, store);
  model->attachments_ = read_attachments(reader);
  return model;
}

std::shared_ptr<Model> Model::read(const FolderReader& reader,
                                   FunctionRef<std::shared_ptr<Store>()> store) {
  const std::string& folder = reader.folder();
  if (reader.kind() == "export") invalid(folder, " holds an export, which only a Predictor opens");
  if (reader.kind() != "model") invalid(folder, " holds ", a_or_an(reader.kind()), ", not a model");
  const Json& content = reader.content();
  auto model = std::make_shared<Model>(content["definition"], store());
  reader.read_blob(content["network"]["weights"],
                   {std::as_writable_bytes(model->weights_.whole())});
  model->weights_.set_clock(content["network"]["clock"].integer());
  model->progress_ = content["progress"];
  model->attachments_ = read_attachments(reader);
  return model;
}

}  // namespace embertide
