#include "embertide/compute/kernels.h"

#include <cmath>

#include "embertide/compute/optimizer.h"
#include "embertide/compute/scalar_math.h"
#include "support/helpers.h"

namespace embertide {
namespace {

TEST(ScalarMath, MatchesTheCLibrary) {
  for (int step = -8000; step <= 8000; ++step) {
    const float x = static_cast<float>(step) / 100;
    const double power = std::exp(double{x});
    const auto rounded = static_cast<float>(power);
    ASSERT_NEAR(sigmoid(x) * (1 + 1 / power), 1, 1e-6) << x;
    ASSERT_NEAR(portable_log1p(rounded) / std::log1p(double{rounded}), 1, 1e-6) << x;
    ASSERT_NEAR(std::erf(inverse_erf(x / 80.001F)), x / 80.001F, 1e-6) << x;
  }
  EXPECT_TRUE(std::isnan(sigmoid(NAN)));
}

// Every kernel on the same odd sizes, with all results in one list.
std::vector<float> exercise_kernels(size_t width) {
  constexpr size_t rows = 37;
  Random random(width);
  std::vector<float> results;
  const auto keep = [&](const auto& values) {
    results.insert(results.end(), values.begin(), values.end());
  };
  const std::vector<float> a = random.floats(rows * width);
  std::vector<float> b = random.floats(rows * width);
  const ConstMatrix in = packed_matrix(a.data(), rows, width);
  const Matrix out = packed_matrix(b.data(), rows, width);
  const DenseKernels& dense = kernels().dense;

  dense.standardise(b.data(), b.size(), true, 0.5F, 3);
  dense.copy(in, out, true);
  dense.dot_rows(in, a.data(), out);
  keep(b);
  dense.draw({.bell = true, .scale = 1}, 7, b.data(), b.size());
  keep(b);

  const std::vector<Slot> slots = {3, 0, 2};
  const std::vector<uint64_t> keys = {7, 8, 9};
  const std::vector<uint32_t> ids = {2, 1, 0};
  for (const UpdateRule rule :
       {UpdateRule::sgd, UpdateRule::momentum, UpdateRule::adagrad, UpdateRule::rowwise_adagrad,
        UpdateRule::adam, UpdateRule::ftrl, UpdateRule::rowwise_adam}) {
    std::vector<float> table(12 * width, 0.25F);
    const Update update = {rule, 0.1F, 0.01F, 1e-8F, 0.9F, true, 0.1F, 0.001F, 2, 0.99F, 0.1F, 1};
    std::vector<RowHeader> headers(4);
    RowUpdates job = {packed_matrix(table.data(), 4, 3 * width),
                      headers.data(),
                      slots.data(),
                      packed_matrix(in.data, 3, width),
                      {1, true},
                      false,
                      keys.data(),
                      5};
    kernels().sparse.update_rows(update, job);
    keep(table);

    std::ranges::fill(table, 0.0F);
    job.half = true;
    EXPECT_EQ(kernels().sparse.find_overflow(update, job), slots.size());
    for (int step = 0; step < 3; ++step) kernels().sparse.update_rows(update, job);
    kernels().sparse.gather({job.rows, slots.data(), ids.data(), true}, out.row_range(0, 3));
    keep(b);
  }
  return results;
}

using Kernel = AtEachLevel;
RUN_AT_EACH_LEVEL(Kernel);

TEST_P(Kernel, GivesTheBaselinesBits) {
  for (const size_t width : {1U, 3U, 4U, 8U, 16U, 17U, 32U, 100U}) {
    use_level(GetParam());
    const std::vector<float> results = exercise_kernels(width);
    use_level("baseline");
    ASSERT_EQ(results, exercise_kernels(width)) << width;
  }
}

// It would not after a stray MMX instruction, and some hash tables size themselves by it.
TEST_P(Kernel, LeavesLongDoublesWorking) {
  for (size_t width = 1; width <= 32; ++width) {
    exercise_kernels(width);
    const volatile long double three = 3;
    ASSERT_EQ(three * three, 9) << width;
  }
}

TEST_P(Kernel, FindsABadValueAnywhere) {
  for (const float bad : {NAN, INFINITY, -2 * max_gradient}) {
    for (size_t at = 0; at < 41; ++at) {
      std::vector<float> values(41, -max_gradient);
      ASSERT_TRUE(kernels().dense.within(values.data(), values.size(), max_gradient));
      values[at] = bad;
      ASSERT_FALSE(kernels().dense.within(values.data(), values.size(), max_gradient));
    }
  }
}

// Stored models make new rows on any machine, in any release, as they always did.
TEST_P(Kernel, DrawsFrozenValues) {
  std::vector<float> values(2);
  kernels().dense.draw({.bell = true, .scale = 1}, 42, values.data(), values.size());
  EXPECT_EQ(cat(values[0], " ", values[1]), "0.42478895 -0.1330141");
}

}  // namespace
}  // namespace embertide
