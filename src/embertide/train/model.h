#pragma once

#include <memory>
#include <string>
#include <vector>

#include "embertide/nn/weights.h"
#include "embertide/store/saved/attachments.h"
#include "embertide/store/store.h"
#include "embertide/train/structure.h"

namespace embertide {

class FolderReader;

// A structure with its tables and weights. Its store's lock guards the weights too.
class Model : public Structure {
 public:
  // Adds the tables of the `given` definition to the store, unless it has them.
  Model(Json given, std::shared_ptr<Store> store);

  static std::shared_ptr<Model> load(const std::string& folder, const StoreOptions& options);
  // The same without its rows, to read its weights.
  static std::shared_ptr<Model> load_network(const std::string& folder);
  // A model of another definition, with new weights, over the saved rows. `tables` are all that its
  // store will have, as read_revised_store takes them.
  static std::shared_ptr<Model> load_rows(const std::string& folder, const StoreOptions& options,
                                          const Json& definition, const Json& tables);
  // Takes the store's lock.
  void save(const std::string& folder);

  const std::shared_ptr<Store>& store() const { return store_; }
  Table& table(const Field& field) const { return *tables_[field.table]; }
  Weights& weights() { return weights_; }
  // Those of the CPU's plans. Null if the network runs on a device.
  const ProductKernels* products() const {
    return store_->device() == nullptr ? products_ : nullptr;
  }
  void use_products(const ProductKernels& products) { products_ = &products; }

  // How the model was trained and how far, saved for the front end.
  const Json& progress() const { return progress_; }
  void set_progress(Json progress) { progress_ = std::move(progress); }

  // These take the store's lock. Of a job's processes, only the first one's are saved.
  Attachments attachments() const;
  // Adds or replaces one, or with null removes it.
  void attach(const std::string& name, std::shared_ptr<const Attachment> attachment);

 private:
  static std::shared_ptr<Model> read(const FolderReader& reader,
                                     FunctionRef<std::shared_ptr<Store>()> store);

  std::shared_ptr<Store> store_;
  std::vector<Table*> tables_;
  Weights weights_;
  const ProductKernels* products_ = &kernels().products;
  Attachments attachments_;
  Json progress_ = Json::object({});
};

}  // namespace embertide
