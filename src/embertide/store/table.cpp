#include "embertide/store/table.h"

#include "embertide/compute/initializer.h"

namespace embertide {

TableSettings::TableSettings(const Json& settings)
    : json(settings),
      name(settings["name"].text()),
      dim(settings["dim"].integer(1, max_dim)),
      optimizer(settings["optimizer"], OptimizerUse::table),
      initializer(parse_initializer(settings["initializer"])) {}

Table::Table(TableSettings settings, uint16_t number, uint64_t seed, RowPool& pool)
    : settings_(std::move(settings)),
      number_(number),
      stream_(substream(seed, hash_text(settings_.name))),
      pool_(pool),
      index_(pool) {}

void Table::insert(Key key, Slot slot, uint64_t step) {
  RowHeader& header = pool_.header(slot);
  header = {.key = key, .step = step & max_steps, .table = number_};
  index_.insert(key, slot);
  header.used = 1;
}

void Table::erase(Slot slot) {
  index_.erase(pool_.header(slot).key, slot);
  pool_.release(slot);
  ++layout_;
}

void Table::initialise(Key key, float* row) const {
  kernels().dense.draw(settings_.initializer, substream(stream_, key), row, dim());
  settings_.optimizer.reset_state(row + dim(), dim());
}

}  // namespace embertide
