#include "embertide/store/saved/format_version.h"

#include <algorithm>
#include <string>

namespace embertide {
namespace {

Json member(const Json& owner, const char* name) { return owner.get(name, Json::object({})); }

bool any_in(const Json& owner, const char* list, bool (*is_newer)(const Json&)) {
  return std::ranges::any_of(owner.get(list, Json::array({})).items(), is_newer);
}

bool is_among(const Json& name, const std::string& words) {
  const std::string word = name.text();
  return (" " + words + " ").find(" " + word + " ") != std::string::npos;
}

bool has_newer_optimizer(const Json& owner) {
  return member(owner, "optimizer").get("type", "").text() == "rowwise_adam";
}

bool is_newer_table(const Json& table) {
  const Json settings = table["settings"];
  return settings.get("rows", "fp32").text() != "fp32" || has_newer_optimizer(settings) ||
         table.has("decay") || member(settings, "optimizer").has("row_decay");
}

bool is_newer_shard(const Json& shard) { return shard.has("spellings"); }

// Every column of whole numbers has `exponents`, but few have an id that it changes.
bool is_newer_feature(const Json& feature) {
  return feature.get("printed", false).boolean() ||
         feature.get("exponents_seen", false).boolean() ||
         !feature.get("format", "").text().empty() || any_in(feature, "crossed", is_newer_feature);
}

// This and the next name all that version 1 has, so a new task or type of layer needs no line here.
// A new setting of an old type does.
bool is_newer_label(const Json& label) {
  const Json task = label.get("task", "binary");
  return !is_among(task, "binary multiclass regression") ||
         label.get("loss", task).text() != task.text();
}

bool is_newer_layer(const Json& layer) {
  if (layer["type"].text() == "pool") return !is_among(layer["mode"], "sum mean");
  return !is_among(
      layer["type"],
      "abs add affine attention batch_norm bias concat cross dice divide dot_interaction dropout "
      "elu exp fm layer_norm linear log matmul multiply multiply_add number_vectors "
      "prelu reduce relu repeat reshape sigmoid slice softmax sqrt subtract tanh");
}

}  // namespace

uint64_t version_needed(const Json& content) {
  const Json definition = member(content, "definition");
  const Json schema = member(definition, "schema");
  const bool newer = any_in(member(content, "store"), "tables", is_newer_table) ||
                     any_in(member(content, "store"), "shards", is_newer_shard) ||
                     has_newer_optimizer(definition) || any_in(schema, "dense", is_newer_feature) ||
                     any_in(schema, "sparse", is_newer_feature) ||
                     any_in(schema, "labels", is_newer_label) ||
                     any_in(definition, "layers", is_newer_layer);
  return newer || content.has("attachments") ? 2 : 1;
}

}  // namespace embertide
