#pragma once

#include <optional>
#include <string>

#include "embertide/base/file_system.h"
#include "embertide/base/function_ref.h"

namespace embertide {

struct ExportOptions {
  std::string coding = "fp32";
  // A model or an export. With it, what is written is the delta from that to the model.
  std::optional<std::string> since;
  // Of a whole export: the id of the delta that has led to the same state, in place of its digest.
  std::optional<std::string> id = {};
  size_t memory = size_t{256} << 20;  // for sorting rows
};

// Writes a saved model, of any size and any number of shards, for a Predictor. `out` is replaced
// whole or not at all. `poll` is called now and then, and may throw to stop the work.
void export_model(FileSystem& files, const std::string& model, const std::string& out,
                  const ExportOptions& options, FunctionRef<void()> poll);

}  // namespace embertide
