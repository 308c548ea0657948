#pragma once

#include "embertide/train/trainer.h"
#include "support/counting_source.h"
#include "support/helpers.h"

namespace embertide {

// The id is read twice from one table: as a bag, and as a sequence that the network pools.
inline std::shared_ptr<Model> new_model(const Json& optimizer, size_t dim = 4, size_t budget = 0,
                                        const std::shared_ptr<Communicator>& job = nullptr,
                                        size_t device_memory = 0) {
  const Json graph = Json::parse(R"({
    "inputs": [{"type": "bags", "name": "bag",
                "fields": [{"feature": "id", "table": "t", "pool": "mean"}]},
               {"type": "sequence", "name": "list", "feature": "id", "table": "t"}],
    "layers": [{"name": "pooled", "type": "pool", "inputs": ["list"], "mode": "sum"},
               {"name": "x", "type": "concat", "inputs": ["bag", "pooled"]},
               {"name": "h", "type": "linear", "inputs": ["x"], "units": 16, "activation": "relu"},
               {"name": "d", "type": "dropout", "inputs": ["h"], "rate": 0.1},
               {"name": "out", "type": "linear", "inputs": ["d"], "units": 1}]})");
  return std::make_shared<Model>(
      graph.with("type", "graph")
          .with("schema", CountingSource::schema())
          .with("optimizer", optimizer)
          .with("tables", Json::array({table_settings("t", dim, optimizer)})),
      std::make_shared<Store>(StoreOptions{.threads = 2,
                                           .budget = {budget},
                                           .communicator = job,
                                           .device = device_memory != 0 ? new_device() : nullptr,
                                           .device_memory = device_memory}));
}

inline std::shared_ptr<Source> rows(size_t ids) {
  return std::make_shared<CountingSource>(std::vector<size_t>{3000, 2001}, 700, ids);
}

inline ReadOrder shared(const Model& model, ReadOrder order) {
  if (const Communicator* job = model.store()->communicator()) {
    order.rank = job->rank();
    order.ranks = job->ranks();
  }
  return order;
}

inline void train(const std::shared_ptr<Model>& model, uint64_t epoch, size_t ids = 20) {
  Feed feed(model, rows(ids), shared(*model, {.batch_size = 50, .window = 500, .epoch = epoch}),
            model->schema());
  Trainer trainer(model);
  while (!feed.finished()) trainer.run(feed, 7, 60);
  EXPECT_EQ(trainer.totals().rows, 5001U);
}

}  // namespace embertide
