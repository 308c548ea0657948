#include "embertide/data/schema.h"

#include <algorithm>

#include "embertide/base/error.h"

namespace embertide {

Schema::Schema(const Json& settings) {
  for (const Json& column : settings["labels"].items()) labels.push_back(column["name"].text());
  for (const Json& column : settings["sparse"].items()) ids.push_back(column["name"].text());
  for (const Json& column : settings["dense"].items()) {
    const auto number = [&](const char* name) { return static_cast<float>(column[name].number()); };
    dense.push_back({column["name"].text(), number("missing"), column["log"].boolean(),
                     number("mean"), number("std")});
    if (dense.back().deviation <= 0) {
      invalid("the std of column ", in_quotes(dense.back().name), " must be above 0");
    }
  }
}

const std::string& Schema::name(size_t column) const {
  if (column < labels.size()) return labels[column];
  column -= labels.size();
  return column < dense.size() ? dense[column].name : ids[column - dense.size()];
}

size_t Schema::id_column(const std::string& name) const {
  const auto found = std::ranges::find(ids, name);
  if (found == ids.end()) invalid("the schema has no sparse column ", in_quotes(name));
  return static_cast<size_t>(found - ids.begin());
}

}  // namespace embertide
