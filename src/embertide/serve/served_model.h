#pragma once

#include "embertide/nn/plan_weights.h"
#include "embertide/serve/changed_rows.h"
#include "embertide/serve/export_folder.h"
#include "embertide/store/saved/attachments.h"
#include "embertide/train/structure.h"

namespace embertide {

// One state of an exported model. It is immutable, so any number of threads may read it.
class ServedModel {
 public:
  // Maps the rows. To serve from, it reads and checks those of a small export at once, and no
  // others.
  explicit ServedModel(const std::string& folder, bool serving = true);

  // The state after a delta, which is checked whole. It shares all that has not changed, so its
  // cost follows the delta's size. The rows of deltas are held in memory, and a lookup makes two
  // searches.
  ServedModel after(const std::string& delta) const;
  // Throws if a row or an attachment is damaged.
  void check() const;
  // Writes this state as an export of the same revision, so that the next delta follows it too.
  void save(const std::string& folder) const;

  const std::shared_ptr<const Structure>& structure() const { return structure_; }
  RowCoding coding() const { return coding_; }
  const Revision& revision() const { return revision_; }
  // What the model's last run noted about itself, for the front end, or null.
  Json record() const { return content_.get("record", Json()); }
  std::span<const float> weights() const { return weights_; }
  const PlanWeights& plan_weights() const { return *plan_weights_; }
  const Attachments& attachments() const { return attachments_; }
  // As exported, before any delta.
  const SlotTable& table(size_t place) const { return *tables_.at(place); }

  void hint(size_t table, std::span<const Key> keys) const;
  // Points each of `rows` at its key's coded row, or at zeros. Returns how many have a row.
  size_t find(size_t table, std::span<const Key> keys, const std::byte** rows) const;

 private:
  ServedModel() = default;
  void take_weights(const FolderReader& saved);
  void check_follows(const FolderReader& delta) const;

  std::shared_ptr<const Structure> structure_;
  Json content_;  // of the export's manifest, or the last delta's
  RowCoding coding_ = RowCoding::fp32;
  Revision revision_;
  Buffer<float> weights_;
  std::unique_ptr<PlanWeights> plan_weights_;
  Attachments attachments_;
  SlotTables tables_;
  // Null for a table that no delta has touched.
  std::vector<std::shared_ptr<const ChangedRows>> changes_;
};

}  // namespace embertide
