#include <thread>

#include "support/helpers.h"
#include "support/table_calls.h"

namespace embertide {
namespace {

TEST(EagerTables, ThreadsLoseNoGradient) {
  EagerTables tables(std::make_shared<Store>(StoreOptions{.threads = 2}));
  Table& table = tables.store().add_table(table_settings("t", 1, sgd(1)));
  const std::vector<Key> shared = {0};
  const std::vector<float> zero = {0};
  tables.assign(table, shared, packed_matrix(zero.data(), 1, 1));
  {
    std::vector<std::jthread> callers;
    for (Key caller = 1; caller <= 4; ++caller) {
      callers.emplace_back([&, caller] {
        for (Key i = 0; i < 200; ++i) {
          lookup(tables, {&table, std::vector<Key>{caller * 1000 + i}}, Access::train);
          add_gradients(tables, {&table, shared}, {1});
          tables.step();
        }
      });
    }
  }
  EXPECT_EQ(table.size(), 801U);
  EXPECT_EQ(lookup(tables, {&table, shared}, Access::read)[0], -800);
}

}  // namespace
}  // namespace embertide
