#include <nanobind/stl/tuple.h>

#include "common.h"
#include "embertide/data/source.h"
#include "embertide/store/spelling/spellings.h"
#include "embertide/train/model.h"

namespace embertide {
namespace {

// `alike` says that all of the job's processes read the same rows.
void tell_spellings(Model& model, Source& source, bool start, bool alike) {
  Store& store = *model.store();
  const std::scoped_lock lock(store);
  if (start && !store.spellings()) store.keep_spellings();
  if (!store.spellings()) return;  // and the source, which may be in use already, stays as it is
  const Communicator* job = alike ? store.communicator() : nullptr;
  source.options.spelling = {store.spellings(), job != nullptr ? job->rank() : 0,
                             job != nullptr ? job->ranks() : 1};
}

// Spells the keys of each exported table in turn.
class SavedSpellings {
 public:
  explicit SavedSpellings(const std::string& folder)
      : runs_(saved_spellings(FolderReader(local_file_system(), folder))) {}

  void start(const std::vector<std::string>& features) {
    cursor_ = std::make_unique<SpellingCursor>(runs_, features);
  }

  // For the next keys in an export's order: whether each has a text, their offsets, and the bytes.
  std::tuple<Numpy<bool>, Numpy<size_t>, Numpy<uint8_t>> next(const Vector<const Key>& keys) {
    Buffer<bool> found;
    Buffer<size_t> offsets;
    Buffer<uint8_t> letters;
    offsets.push_back(0);
    for (size_t i = 0; cursor_ && i < keys.size(); ++i) {
      const uint64_t hash = mix64(keys.data()[i]);
      while (!cursor_->done() && cursor_->hash() < hash) cursor_->next();
      found.push_back(!cursor_->done() && cursor_->hash() == hash);
      if (found.back()) std::ranges::copy(cursor_->text(), letters.extend(cursor_->text().size()));
      offsets.push_back(letters.size());
    }
    return {to_numpy(std::move(found)), to_numpy(std::move(offsets)), to_numpy(std::move(letters))};
  }

 private:
  SpellingRuns runs_;
  std::unique_ptr<SpellingCursor> cursor_;
};

}  // namespace

void bind_spelling(nb::module_& module) {
  module.def("tell_spellings", &tell_spellings, nb::arg("model"), nb::arg("source"),
             nb::arg("start"), nb::arg("alike"), WithoutGil());
  nb::class_<SavedSpellings>(module, "SavedSpellings")
      .def(nb::init<std::string>())
      .def("start", &SavedSpellings::start)
      .def("next", &SavedSpellings::next);
}

}  // namespace embertide
