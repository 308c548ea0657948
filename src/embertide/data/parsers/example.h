#pragma once

#include <string_view>

#include "embertide/data/parsers/table_builder.h"

namespace embertide {

// Adds the features of a serialised tf.train.Example or SequenceExample to the current row. The
// steps of a feature list are joined into one list. Throws if the message is malformed.
void parse_example(std::string_view message, TableBuilder& out);

}  // namespace embertide
