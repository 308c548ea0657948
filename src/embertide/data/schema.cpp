#include "embertide/data/schema.h"

#include <algorithm>
#include <limits>
#include <map>

#include "embertide/base/error.h"

namespace embertide {
namespace {

constexpr size_t max_width = 65536;

// Gives each column a place, in the order of first use.
class Places {
 public:
  explicit Places(std::vector<std::string>& columns) : columns_(columns) {}

  size_t operator()(const Json& name) {
    const auto [entry, fresh] = places_.emplace(name.text(), columns_.size());
    if (fresh) columns_.push_back(entry->first);
    return entry->second;
  }

 private:
  std::vector<std::string>& columns_;
  std::map<std::string, size_t> places_;
};

std::vector<float> floats_of(const Json& list) {
  std::vector<float> values;
  for (const Json& item : list.items()) values.push_back(static_cast<float>(item.number()));
  return values;
}

LabelFeature label_of(const Json& settings, Places& place) {
  const Json task = settings.get("task", "binary");
  LabelFeature label = {
      .column = place(settings["column"]),
      .task = static_cast<Task>(task.choice({"binary", "regression", "multiclass"})),
      .loss = settings.get("loss", task).text(),
      .loss_weight = static_cast<float>(settings.get("loss_weight", 1.0).number()),
      .minus_one = settings.get("minus_one", false).boolean()};
  if (settings.has("threshold"))
    label.threshold = static_cast<float>(settings["threshold"].number());
  if (settings.has("positive")) label.positive = settings["positive"].text();
  if (settings.has("negative")) label.negative = settings["negative"].text();
  for (const Json& name : settings.get("classes", Json::array({})).items())
    label.classes.push_back(name.text());
  if (label.task == Task::multiclass && label.classes.empty())
    invalid("a multiclass label needs classes");
  return label;
}

Division division_of(const Json& settings, Places& place) {
  Division division = {.held = settings["held"].boolean()};
  if (settings.has("column")) {
    division.time_column = place(settings["column"]);
    division.notation = Notation::of(settings);
    division.from = settings["from"].number();
  } else {
    division.fraction = settings["fraction"].number();
    division.seed = settings["seed"].integer();
  }
  return division;
}

DenseFeature dense_of(const Json& settings, Places& place, size_t first_value) {
  constexpr double endless = std::numeric_limits<double>::infinity();
  DenseFeature feature = {.name = settings["name"].text(),
                          .column = place(settings["column"]),
                          .separator = settings.get("split", "").text(),
                          .notation = Notation::of(settings),
                          .width = settings["width"].integer(1, max_width),
                          .first_value = first_value,
                          .missing = floats_of(settings["missing"]),
                          .least = settings.has("least") ? settings["least"].number() : -endless,
                          .most = settings.has("most") ? settings["most"].number() : endless,
                          .log = settings["log"].boolean(),
                          .scale = static_cast<float>(settings.get("scale", 1.0).number()),
                          .mean = floats_of(settings["mean"]),
                          .deviation = floats_of(settings["std"])};
  for (const auto* values : {&feature.missing, &feature.mean, &feature.deviation}) {
    if (values->size() != feature.width) {
      invalid("feature ", in_quotes(feature.name), " needs statistics for each of its values");
    }
  }
  if (std::ranges::min(feature.deviation) <= 0) {
    invalid("the std of feature ", in_quotes(feature.name), " must be above 0");
  }
  return feature;
}

SparseFeature sparse_of(const Json& settings, Places& place) {
  SparseFeature feature = {
      .name = settings["name"].text(),
      .kind = static_cast<SparseFeature::Kind>(
          settings["type"].choice({"ids", "buckets", "hour", "weekday", "cross"})),
      .separator = settings.get("split", "").text(),
      .notation = Notation::of(settings),
      .by_value = settings.get("by_value", false).boolean(),
      .bounds = floats_of(settings.get("bounds", Json::array({}))),
      .max_length = settings.get("max_length", uint64_t{0}).integer(),
      .keep_last = settings.get("keep", "first").choice({"first", "last"}) == 1,
      .offset = settings.get("offset", uint64_t{0}).integer(),
      .hash_size = settings.get("hash_size", uint64_t{0}).integer()};
  if (feature.kind == SparseFeature::Kind::cross) {
    for (const Json& part : settings["crossed"].items()) {
      feature.crossed.push_back(sparse_of(part, place));
    }
    if (feature.crossed.size() < 2)
      invalid("cross ", in_quotes(feature.name), " needs two features");
  } else {
    feature.column = place(settings["column"]);
  }
  if (settings.has("weights")) feature.weights = place(settings["weights"]);
  return feature;
}

}  // namespace

Schema::Schema(const Json& settings, Targets targets)
    : negative_rate(settings.get("negative_rate", 1.0).number()) {
  if (negative_rate <= 0 || negative_rate > 1)
    invalid("negative_rate must be above 0, and at most 1");
  Places place(columns);
  if (targets != Targets::none) {
    for (const Json& each : settings["labels"].items()) labels.push_back(label_of(each, place));
  }
  if (targets == Targets::weighted_labels && settings.has("weight"))
    weight = place(settings["weight"]);
  for (const Json& each : settings["dense"].items()) {
    dense.push_back(dense_of(each, place, layout().dense));
  }
  for (const Json& each : settings["sparse"].items()) sparse.push_back(sparse_of(each, place));
  if (settings.has("division")) division = division_of(settings["division"], place);
  if (division && settings["division"].has("then"))
    subdivision = division_of(settings["division"]["then"], place);
}

BatchLayout Schema::layout() const {
  return {.labels = labels.size(),
          .weights = weight ? 1U : 0U,
          .dense = dense.empty() ? 0 : dense.back().first_value + dense.back().width,
          .sparse = sparse.size()};
}

size_t Schema::sparse_place(const std::string& name) const {
  const auto found = std::ranges::find(sparse, name, &SparseFeature::name);
  if (found == sparse.end()) invalid("the schema has no sparse feature ", in_quotes(name));
  return static_cast<size_t>(found - sparse.begin());
}

const DenseFeature& Schema::dense_feature(const std::string& name) const {
  const auto found = std::ranges::find(dense, name, &DenseFeature::name);
  if (found == dense.end()) invalid("the schema has no dense feature ", in_quotes(name));
  return *found;
}

std::vector<std::string> output_names(const Json& labels) {
  std::vector<std::string> names;
  for (const Json& label : labels.items()) {
    if (!label.has("classes")) names.push_back(label["name"].text());
    for (const Json& each : label.get("classes", Json::array({})).items()) {
      names.push_back(label["name"].text() + "=" + each.text());
    }
  }
  return names;
}

}  // namespace embertide
