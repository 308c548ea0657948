#include "embertide/store/index/key_index.h"

#include <map>

#include "support/helpers.h"

namespace embertide {
namespace {

TEST(KeyIndex, AgreesWithAMapThroughGrowthAndChurn) {
  ThreadPool threads(1);
  RowPool pool(1);
  KeyIndex index(pool);
  std::map<Key, Slot> model;
  Random random(3);
  std::vector<Key> keys;
  for (Key i = 0; i < 10'000; ++i) keys.insert(keys.end(), {i, ~i, (i + 1) << 50});
  std::vector<Slot> slots(keys.size());

  for (int round = 0; round < 12; ++round) {
    for (int i = 0; i < 20'000; ++i) {
      const Key key = keys[random.below(keys.size())];
      if (const auto found = model.find(key); found != model.end()) {
        index.erase(key, found->second);
        pool.release(found->second);
        model.erase(found);
      } else {
        pool.allocate(1, &model[key], threads);
        pool.header(model[key]).key = key;
        index.insert(key, model[key]);
      }
    }
    ASSERT_EQ(index.size(), model.size());
    ASSERT_EQ(index.find(keys, slots.data()), keys.size() - model.size());
    for (size_t i = 0; i < keys.size(); ++i) {
      ASSERT_EQ(slots[i], model.contains(keys[i]) ? model[keys[i]] : no_row);
    }
  }
  EXPECT_LT(pool.slots(), 16'000U) << "released slots are used again";
}

}  // namespace
}  // namespace embertide
