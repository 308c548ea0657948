#pragma once

#include <string>
#include <vector>

#include "embertide/base/json.h"

namespace embertide {

// A missing value is `missing`. Then, if `log` is set, x becomes sign(x) log(1 + |x|). Last, it is
// standardised.
struct DenseColumn {
  std::string name;
  float missing = 0;
  bool log = false;
  float mean = 0;
  float deviation = 1;
};

// The columns that are read, by role. Sources deliver them in this order.
struct Schema {
  explicit Schema(const Json& settings);

  size_t size() const { return labels.size() + dense.size() + ids.size(); }
  const std::string& name(size_t column) const;
  size_t id_column(const std::string& name) const;

  std::vector<std::string> labels;
  std::vector<DenseColumn> dense;
  std::vector<std::string> ids;
};

}  // namespace embertide
