#include "embertide/cuda/runtime.h"
#include "support/helpers.h"
#include "support/trivial_table.h"

namespace embertide {
namespace {

struct Way {
  const char* name;
  size_t threads;
  size_t on_device;  // of every 4 calls
};

// Keys with one run of terms, with exactly one or two, and with trees of two and three levels, in
// calls that are cut at random.
class HotKeys : public testing::TestWithParam<Way> {
 protected:
  static constexpr size_t dim = 3;

  void SetUp() override {
    if (GetParam().on_device != 0 && !has_device()) GTEST_SKIP();
    StoreOptions options = {.threads = GetParam().threads};
    if (GetParam().on_device != 0) options = {.device = new_device(), .device_memory = 100'000};
    tables = std::make_unique<EagerTables>(std::make_shared<Store>(options));
    table = &tables->store().add_table(
        table_settings("t", dim, sgd(TrivialTable::rate, TrivialTable::momentum)));
  }

  std::vector<Key> shuffled_keys(size_t most) {
    std::vector<Key> keys;
    for (Key key = 0; const size_t count : {most, 257UL, 256UL, 512UL, 255UL, 3000UL, 1UL, 40UL})
      keys.insert(keys.end(), count, key++);
    for (size_t i = keys.size(); i > 1; --i) std::swap(keys[i - 1], keys[random.below(i)]);
    return keys;
  }

  void add(const std::vector<Key>& keys, const std::vector<float>& values) {
    if (random.below(4) >= GetParam().on_device)
      return add_gradients(*tables, {table, keys}, values);
    Parcel parcel(*tables->store().device());
    const ConstMatrix sent = packed_matrix(parcel.put<float>(values), keys.size(), dim);
    parcel.send();
    tables->add_gradients(std::vector<FieldIds>{{table, keys}}, {&sent, 1}, 0);
  }

  Random random{7};
  std::unique_ptr<EagerTables> tables;
  Table* table = nullptr;
};

INSTANTIATE_TEST_SUITE_P(Ways, HotKeys,
                         testing::Values(Way{"alone", 1, 0}, Way{"threads", 5, 0},
                                         Way{"device", 2, 4}, Way{"device_and_host", 2, 3}),
                         [](const auto& each) { return each.param.name; });

TEST_P(HotKeys, HaveTheBitsOfOneTreeHoweverTheCallsAreCut) {
  TrivialTable model(*table);
  longest_serial_sum = 0;
  for (size_t step = 0; step < 9; ++step) {
    const std::vector<Key> all = shuffled_keys(step < 3 ? 66'000 : 900);
    for (size_t begin = 0, end = 0; begin < all.size(); begin = end) {
      end = step == 0 ? all.size() : begin + random.below(1 + random.below(all.size()));
      const std::vector<Key> keys(all.data() + begin, all.data() + std::min(end, all.size()));
      const std::vector<float> values = random.floats(keys.size() * dim);
      add(keys, values);
      model.add_gradients(keys, values);
      // Neither a look at the sums nor the loss of another key changes them.
      if (step % 3 == 2) tables->visit_gradients(*table, false, [](auto, auto) {});
      if (step != 4) continue;
      tables->remove(*table, std::vector<Key>{5});
      model.remove({5});
    }
    const bool stayed = GetParam().on_device == 4 && step % 3 != 2 && step != 4;
    if (stayed) {
      EXPECT_EQ(tables->sums_on_device(*table), 8U);
    }
    tables->step();
    model.step();
    ASSERT_TRUE(contents(*tables, *table) == model.weights()) << step;
  }
  const bool counted = GetParam().on_device != 0 && std::string_view(device_kind()) == "emulated";
  EXPECT_EQ(longest_serial_sum, counted ? 256U : 0U);
}

}  // namespace
}  // namespace embertide
