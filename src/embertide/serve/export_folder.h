#pragma once

// An export or a delta, as it lies in a folder. docs/formats.md has the layout.

#include "embertide/base/function_ref.h"
#include "embertide/base/mapped_file.h"
#include "embertide/compute/row_coding.h"
#include "embertide/serve/slot_table.h"
#include "embertide/store/saved/saved_folder.h"

namespace embertide {

// Names one state of a model. Equal rows and weights give an equal `id`, however they were saved.
struct Revision {
  std::string id;
  uint64_t steps = 0;

  static Revision of(const Json& saved) { return {saved["id"].text(), saved["steps"].integer()}; }
  Json json() const { return Json::object({{"id", id}, {"steps", steps}}); }
};

// Writes tables one after the other.
class ExportWriter {
 public:
  explicit ExportWriter(FolderWriter& folder);

  // No other table may be begun until add() has taken this one.
  SlotWriter begin(size_t row_bytes, uint64_t expected) { return {arrays_, row_bytes, expected}; }
  void add(const SlotLayout& layout) { tables_.push_back(layout.json()); }
  // Returns the manifest's entry.
  Json finish();

 private:
  FolderWriter& folder_;
  std::array<std::string, 3> names_;
  std::array<Appender, 3> arrays_;
  std::vector<Json> tables_;
};

using SlotTables = std::vector<std::shared_ptr<const SlotTable>>;

// Maps what an ExportWriter wrote. The tables outlast the folder. To be read `densely`, they are
// checked whole at once.
SlotTables map_tables(const FolderReader& folder, const Json& entry,
                      std::span<const size_t> row_bytes, Reading reading);

// For each of a definition's tables.
std::vector<size_t> row_sizes(const Json& definition, RowCoding coding);

// The network of a model, an export or a delta, without optimizer state.
Buffer<float> read_weights(const FolderReader& folder, size_t count);

// Runs `read`, and words a failure to understand the manifest as damage to the folder.
void understand(const FolderReader& folder, FunctionRef<void()> read);

// Checks every row of an export or a delta.
void verify_export(const FolderReader& folder);

}  // namespace embertide
