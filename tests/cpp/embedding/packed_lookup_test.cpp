#include <cmath>

#include "support/helpers.h"
#include "support/table_calls.h"

namespace embertide {
namespace {

struct OwnedField {
  // Bags hold 0 to `longest` ids. If that is 0, each is one id, without offsets.
  OwnedField(Table& table, size_t bags, size_t longest, bool weighted, Pooling pooling,
             Random& random) {
    const bool lists = longest > 0;
    if (lists) offsets.push_back(0);
    for (size_t bag = 0; bag < bags; ++bag) {
      for (size_t i = lists ? random.below(longest + 1) : 1; i > 0; --i) {
        keys.push_back(random.below(1 + random.below(3000)) - 2);
        if (weighted) weights.push_back(0.5F + static_cast<float>(random.below(4)));
      }
      if (lists) offsets.push_back(static_cast<uint32_t>(keys.size()));
    }
    ids = {&table, keys, offsets, weights, pooling};
    output.resize(bags * table.dim());
    gradient = random.floats(output.size());
  }

  // Calls `visit` with each id's bag, key and share of the bag.
  void each_id(FunctionRef<void(size_t, Key, double)> visit) const {
    for (size_t bag = 0; bag < ids.bags(); ++bag) {
      const size_t begin = offsets.empty() ? bag : offsets[bag];
      const size_t end = offsets.empty() ? bag + 1 : offsets[bag + 1];
      const auto weight = [&](size_t i) { return weights.empty() ? 1.0 : weights[i]; };
      double sum = 0;
      double squares = 0;
      for (size_t i = begin; i < end; ++i) {
        sum += weight(i);
        squares += weight(i) * weight(i);
      }
      const std::array divisors = {1.0, sum, std::sqrt(squares)};
      for (size_t i = begin; i < end; ++i) {
        visit(bag, keys[i], weight(i) / divisors[static_cast<size_t>(ids.pooling)]);
      }
    }
  }

  std::vector<Key> keys;
  std::vector<uint32_t> offsets;
  std::vector<float> weights;
  std::vector<float> output;
  std::vector<float> gradient;
  FieldIds ids;
};

using Sums = std::map<std::pair<uint16_t, Key>, std::vector<float>>;

void check_outputs(const OwnedField& field) {
  Table& table = *field.ids.table;
  std::vector<double> wanted(field.output.size());
  std::vector<float> row(table.pool().width());
  field.each_id([&](size_t bag, Key key, double share) {
    table.initialise(key, row.data());
    for (size_t c = 0; c < table.dim(); ++c) wanted[bag * table.dim() + c] += share * row[c];
  });
  for (size_t i = 0; i < wanted.size(); ++i) ASSERT_NEAR(field.output[i], wanted[i], 1e-5);
}

void check_sums(const std::vector<OwnedField>& fields, Sums sums) {
  for (const OwnedField& field : fields) {
    const size_t dim = field.ids.table->dim();
    field.each_id([&](size_t bag, Key key, double share) {
      std::vector<float>& sum = sums.at({field.ids.table->number(), key});
      for (size_t c = 0; c < dim; ++c) {
        sum[c] -= static_cast<float>(share * field.gradient[bag * dim + c]);
      }
    });
  }
  for (const auto& [key, rest] : sums) {
    for (const float value : rest) ASSERT_NEAR(value, 0, 2e-4);
  }
}

// Fields of several widths and kinds, of which some share a table that is cut into many parts.
Sums run_step(size_t threads) {
  Store store({.threads = threads});
  Table& shared = store.add_table(table_settings("shared", 16, sgd(1)));
  Table& odd = store.add_table(table_settings("odd", 5, adam()));
  Table& unused = store.add_table(table_settings("empty", 1, adam()));
  Random random(5);
  std::vector<OwnedField> fields;
  fields.emplace_back(shared, 20'000, 0, false, Pooling::sum, random);
  fields.emplace_back(odd, 300, 3, true, Pooling::sqrtn, random);
  fields.emplace_back(shared, 9000, 3, true, Pooling::mean, random);
  fields.emplace_back(unused, 0, 0, false, Pooling::sum, random);
  for (size_t i = 0; i < 20; ++i) {
    fields.emplace_back(i % 2 == 0 ? odd : shared, 100, 1 + i / 2 % 3, false,
                        static_cast<Pooling>(i % 3), random);
  }
  std::vector<FieldIds> ids;
  std::vector<Matrix> outputs;
  std::vector<ConstMatrix> gradients;
  for (OwnedField& field : fields) {
    const size_t dim = field.ids.table->dim();
    ids.push_back(field.ids);
    outputs.push_back(packed_matrix(field.output.data(), field.ids.bags(), dim));
    gradients.emplace_back(packed_matrix(field.gradient.data(), field.ids.bags(), dim));
  }

  PackedLookup lookup;
  KeySums summed;
  lookup.prepare(ids, store.threads());
  store.resolve(lookup.parts(), Access::train);
  lookup.gather(outputs, store.threads());
  summed.sum(lookup, gradients, store.threads());
  EXPECT_GT(lookup.parts().size(), 3U);

  Sums sums;
  for (const KeyPart& part : lookup.parts()) {
    for (size_t i = 0; i < part.keys.size(); ++i) {
      const float* sum = part.gradients + i * part.table->dim();
      const std::pair key(part.table->number(), part.keys[i]);
      EXPECT_TRUE(sums.try_emplace(key, sum, sum + part.table->dim()).second);
    }
  }
  for (const OwnedField& field : fields) check_outputs(field);
  check_sums(fields, sums);
  return sums;
}

using Packed = AtEachLevel;
RUN_AT_EACH_LEVEL(Packed);

TEST_P(Packed, MatchesPlainLoopsWithTheSameBitsOnAnyThreads) {
  EXPECT_TRUE(run_step(1) == run_step(5));
}

}  // namespace
}  // namespace embertide
