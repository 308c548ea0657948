#pragma once

#include <memory>

#include "embertide/embedding/eager_tables.h"
#include "embertide/serve/export_folder.h"
#include "embertide/store/change_log.h"
#include "embertide/train/model.h"

namespace embertide {

// Writes the deltas of a model while it trains, in a time that follows the rows that have changed.
// No step may be taken during a call. It misses what the decay of all rows does.
class DeltaWriter {
 public:
  // `exported` is an export of the model as it is now.
  DeltaWriter(std::shared_ptr<Model> model, const std::string& exported);
  DeltaWriter(const DeltaWriter&) = delete;
  DeltaWriter& operator=(const DeltaWriter&) = delete;
  ~DeltaWriter();

  // Writes the delta from the last revision. If it throws, the next call makes up for it.
  void write(const std::string& out);
  // Its id digests the last one's and the delta, not all rows.
  const Revision& revision() const { return revision_; }

 private:
  uint64_t write_table(Table& table, ExportWriter& rows, ExportWriter& removed, uint64_t digest);

  std::shared_ptr<Model> model_;
  EagerTables tables_;
  Json definition_;
  Json coding_;
  Revision revision_;
  Attachments attachments_;  // as of that
  std::unique_ptr<ChangeLog> log_;
};

}  // namespace embertide
