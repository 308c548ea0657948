#include <nanobind/stl/pair.h>

#include "common.h"
#include "embertide/base/error.h"
#include "embertide/data/source.h"
#include "embertide/nn/targets.h"
#include "embertide/serve/nearest.h"
#include "embertide/train/catalogue.h"

namespace embertide {
namespace {

// The places and the scores.
std::pair<Numpy<int64_t>, Numpy<float>> nearest(const Rows<const float>& items,
                                                const Rows<const float>& queries,
                                                const Vector<const int64_t>& excluded,
                                                const Vector<const int64_t>& offsets, size_t k,
                                                size_t threads) {
  const size_t count = queries.shape(0);
  const std::span<const int64_t> ends = span_of(offsets);
  if (k == 0 || items.shape(1) != queries.shape(1) || ends.size() != count + 1 || ends[0] < 0 ||
      !std::ranges::is_sorted(ends) || std::cmp_greater(ends.back(), excluded.size())) {
    invalid("the items, queries and offsets of a search do not fit together");
  }
  Buffer<int64_t> places(count * k);
  Buffer<float> scores(count * k);
  without_gil([&] {
    // Starting threads would cost a small search more than they save.
    ThreadPool pool(items.size() * round_up(count, 16) < size_t{1} << 26 ? 1 : threads);
    find_nearest({matrix_of(items), matrix_of(queries), span_of(excluded), ends,
                  packed_matrix(places.data(), count, k), packed_matrix(scores.data(), count, k)},
                 pool);
  });
  return {to_numpy(std::move(places), {count, k}), to_numpy(std::move(scores), {count, k})};
}

}  // namespace

void bind_retrieval(nb::module_& module) {
  module.def("nearest", &nearest);
  nb::class_<Catalogue>(module, "Catalogue")
      .def_ro_static("target_width", &TargetColumns<Matrix>::width)
      .def_static(
          "read",
          [](const std::shared_ptr<Source>& source, const std::string& schema, size_t negatives) {
            return std::make_shared<Catalogue>(
                source, Schema(Json::parse(schema), Targets::weighted_labels), negatives);
          },
          WithoutGil());
}

}  // namespace embertide
