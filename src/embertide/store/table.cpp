#include "embertide/store/table.h"

#include "embertide/base/error.h"
#include "embertide/compute/initializer.h"
#include "embertide/store/memory/tiers.h"

namespace embertide {

TableSettings::TableSettings(const Json& settings)
    : json(settings),
      name(settings["name"].text()),
      dim(settings["dim"].integer(1, max_dim)),
      optimizer(settings["optimizer"], OptimizerUse::table),
      layout(static_cast<RowCoding>(settings.get("rows", "fp32").choice({"fp32", "fp16"})), dim,
             optimizer),
      initializer(parse_initializer(settings["initializer"])),
      min_count(settings.get("min_count", uint64_t{1}).integer(1, max_min_count)),
      expire_after(settings.get("expire_after", uint64_t{0}).integer(0, max_steps)) {
  if (layout.half() && !(largest_draw(initializer) <= largest_half)) {
    invalid("the initializer of table ", in_quotes(name), " can pass 65504, where fp16 rows end");
  }
}

TableSettings TableSettings::for_counts() const {
  const Json counts = Json::parse(R"({"dim": 1, "initializer": {"type": "constant", "value": 0},
      "optimizer": {"type": "sgd", "lr": 0, "l2": 0, "momentum": 0, "nesterov": false}})");
  return TableSettings(counts.with("name", name).with("expire_after", expire_after));
}

Table::Table(TableSettings settings, uint16_t number, uint64_t seed, Tiers& tiers)
    : index(tiers.pool()),
      ages(settings.expire_after),
      settings_(std::move(settings)),
      number_(number),
      stream_(substream(seed, hash_text(settings_.name))),
      tiers_(tiers),
      pool_(tiers.pool()) {}

void Table::initialise(Key key, float* row) const {
  const auto fill = [&](float* values) {
    kernels().dense.draw(settings_.initializer, substream(stream_, key), values, dim());
    settings_.optimizer.reset_state(values + dim(), dim());
  };
  const RowLayout& form = settings_.layout;
  if (!form.half()) return fill(row);
  thread_local std::vector<float> values;
  values.resize(form.values());
  fill(values.data());
  form.write(values, row);
}

// Apart from the streams of new rows, which take every counter.
uint64_t Table::noise() const { return substream(~stream_, clock); }

void Table::link(Slot slot, const RowHeader& header) {
  index.insert(header.key, slot);
  RowHeader linked = header;
  linked.table = number_;
  linked.used = 1;
  pool_.header(slot) = linked;
}

}  // namespace embertide
