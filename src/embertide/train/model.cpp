#include "embertide/train/model.h"

#include <mutex>

#include "embertide/base/error.h"
#include "embertide/nn/loss.h"
#include "embertide/store/snapshot.h"

namespace embertide {

Model::Model(Json definition, std::shared_ptr<Store> store)
    : definition_(std::move(definition)),
      schema_(definition_["schema"], Targets::weighted_labels),
      store_(std::move(store)),
      graph_(wire_inputs(), definition_["layers"].items()),
      weights_(graph_, definition_["optimizer"], store_->seed()) {
  const size_t outputs = output_width(schema_.labels);
  const Shape& output = graph_.output().shape;
  if (!output.ragged.empty() || output.width() != outputs || !graph_.output().needs_gradient) {
    invalid("the labels need a trainable output of shape (batch, ", outputs, "), but layer ",
            in_quotes(graph_.output().name), " gives ", output.text());
  }
}

std::vector<GraphInput> Model::wire_inputs() {
  const std::scoped_lock lock(*store_);
  for (const Json& table : definition_["tables"].items()) store_->add_table(table);
  std::vector<GraphInput> inputs;
  for (const Json& settings : definition_["inputs"].items()) {
    inputs.push_back(wire_input(settings, inputs.size()));
  }
  return inputs;
}

GraphInput Model::wire_input(const Json& settings, size_t input) {
  enum Type : uint8_t { dense, bags, sequence };
  const size_t type = settings["type"].choice({"dense", "bags", "sequence"});
  const std::string name = settings["name"].text();
  if (type == dense) {
    std::vector<size_t>& sources = dense_inputs_.emplace_back(DenseInput{input}).sources;
    for (const Json& each : settings["features"].items()) {
      const DenseFeature& feature = schema_.dense_feature(each.text());
      for (size_t i = 0; i < feature.width; ++i) sources.push_back(feature.first_value + i);
    }
    return {name, {"", {sources.size()}}, false};
  }
  const std::vector<Json> frozen = definition_.get("frozen", Json::array({})).items();
  size_t width = 0;
  for (const Json& field : type == bags ? settings["fields"].items() : std::vector{settings}) {
    fields_.push_back(
        {.feature = schema_.sparse_place(field["feature"].text()),
         .table = &store_->table(field["table"].text()),
         .pooling = type == bags ? parse_pooling(field["pool"]) : Pooling::sum,
         .sequence = type == sequence,
         .weighted = type == bags || field.get("weighted", false).boolean(),
         .frozen = std::ranges::find(frozen, field["table"].text(), &Json::text) != frozen.end(),
         .input = input,
         .first_value = width});
    width += fields_.back().table->dim();
  }
  return {name, {type == sequence ? settings["feature"].text() : "", {width}}, true};
}

void Model::save(const std::string& folder) {
  const std::scoped_lock lock(*store_);
  save_store(*store_, store_->context().disk.files(), folder, "model", [&](FolderWriter& writer) {
    const Json weights = writer.write_blob({std::as_bytes(weights_.whole())});
    const Json network = Json::object({{"weights", weights}, {"clock", weights_.clock()}});
    return Json::object(
        {{"definition", definition_}, {"network", network}, {"progress", progress_}});
  });
}

std::shared_ptr<Model> Model::load(const std::string& folder, const StoreOptions& options) {
  const FolderReader reader(*options.disk.files, folder);
  if (reader.kind() != "model") invalid(folder, " holds a ", reader.kind(), ", not a model");
  const Json& content = reader.content();
  auto model = std::make_shared<Model>(content["definition"], read_store(reader, options));
  reader.read_blob(content["network"]["weights"],
                   {std::as_writable_bytes(model->weights_.whole())});
  model->weights_.set_clock(content["network"]["clock"].integer());
  model->progress_ = content["progress"];
  return model;
}

}  // namespace embertide
