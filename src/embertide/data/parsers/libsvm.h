#pragma once

#include <string_view>

#include "embertide/data/parsers/table_builder.h"

namespace embertide {

// Makes a row of each line that is neither blank nor a comment:
//
//   libsvm  label [qid:query] id:value ...   columns label, qid, ids, values
//   libffm  label field:id:value ...         columns label, field<field>.ids, field<field>.values
//
// The label may be absent, and a comment starts at '#'. Ids become their keys.
void parse_libsvm(std::string_view text, TableBuilder& out);

}  // namespace embertide
