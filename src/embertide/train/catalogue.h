#pragma once

#include <memory>

#include "embertide/data/batch_reader.h"

namespace embertide {

// The items that a retrieval model picks from, decoded. It turns batches of users' lists into the
// model's batches, in which each item of a list but the last is a query, and the next its answer.
//
// The candidates are the distinct answers of the whole batch and some items drawn evenly, one in
// each row. Their scores are offset by minus the logarithm of their chance to be there, so that the
// softmax estimates one over all items. The lists are spread over the rows. Every process has all
// rows, with all candidates, and in the same places only its own lists.
class Catalogue {
 public:
  // Among the model's features, the users' come first and these after. Their first sparse one is
  // the item's id, and their weight its count of events.
  Catalogue(const std::shared_ptr<Source>& source, const Schema& schema, size_t negatives);

  BatchLayout layout(const BatchLayout& of_lists) const;

  // The first sparse feature of `lists` has their items, as places in the catalogue. `draws` is a
  // stream of random numbers, the same in all `ranks`.
  void make_batch(Batch& lists, uint64_t draws, size_t rank, size_t ranks, Batch& out) const;

 private:
  std::vector<uint32_t> candidates(const IdColumn& lists, uint64_t draws) const;
  float offset_of(uint32_t item, size_t answers) const;

  Batch items_;
  double events_ = 0;
  size_t negatives_;
};

}  // namespace embertide
