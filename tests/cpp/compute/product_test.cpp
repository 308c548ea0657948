#include "embertide/compute/product.h"

#include <cmath>

#include "embertide/compute/kernels.h"
#include "support/helpers.h"
#include "support/modelled_tiles.h"

namespace embertide {
namespace {

struct ProductCase {
  size_t rows, depth, cols;
  size_t zero_percent;  // in the left factor
  bool accumulate, turned;
  size_t dead_row_percent = 0, dead_column_percent = 0;  // those have only zeros
};

std::vector<float> left_factor(const ProductCase& given, Random& random) {
  std::vector<float> a = random.floats(given.rows * given.depth);
  for (float& value : a) value = random.below(100) < given.zero_percent ? 0 : value;
  for (size_t r = 0; r < given.rows; ++r) {
    if (random.below(100) < given.dead_row_percent)
      std::fill_n(&a[r * given.depth], given.depth, 0);
  }
  for (size_t k = 0; k < given.depth; ++k) {
    if (random.below(100) >= given.dead_column_percent) continue;
    for (size_t r = 0; r < given.rows; ++r) a[r * given.depth + k] = 0;
  }
  // A sample of the rows misses these.
  if (given.dead_column_percent > 0) a[given.depth] = a.back() = 1;
  return a;
}

// Sizes on both sides of every tile's, panel's and slab's edge.
std::vector<ProductCase> product_cases() {
  constexpr std::array<size_t, 10> heights = {1, 2, 5, 6, 11, 16, 17, 33, 49, 150};
  constexpr std::array<size_t, 10> depths = {1, 2, 15, 31, 33, 64, 65, 130, 257, 1100};
  constexpr std::array<size_t, 10> widths = {1, 7, 16, 17, 32, 47, 64, 80, 133, 211};
  std::vector<ProductCase> cases;
  for (Random random(1); cases.size() < 80;) {
    const ProductCase each = {heights[random.below(10)], depths[random.below(10)],
                              widths[random.below(10)],  random.below(3) * 45,
                              random.below(2) == 0,      random.below(2) == 0};
    if (each.rows * each.depth * each.cols < 1'500'000) cases.push_back(each);
  }
  cases.push_back({150, 40, 70, 80, true, false});
  cases.push_back({7, 1100, 150, 80, false, true});
  for (const bool accumulate : {false, true}) {
    cases.push_back({16, 256, 64, 0, accumulate, false, 0, 35});
    cases.push_back({37, 530, 117, 0, accumulate, true, 0, 30});
    cases.push_back({256, 33, 112, 0, accumulate, false, 30, 0});
    cases.push_back({290, 70, 67, 0, accumulate, true, 20, 20});
    cases.push_back({40, 300, 80, 0, accumulate, false, 100, 0});
    cases.push_back({40, 600, 80, 0, accumulate, false, 0, 100});
  }
  return cases;
}

// `exact` is one product of three loops, whose sums have the type that `sum` starts with.
template <typename Sum, typename Exact, typename Check>
void check_products(const ProductKernels& products, const Exact& exact, const Check& check) {
  for (const ProductCase& given : product_cases()) {
    const auto [rows, depth, cols] = std::array{given.rows, given.depth, given.cols};
    const auto [accumulate, turned] = std::pair{given.accumulate, given.turned};
    SCOPED_TRACE(cat(products.name, ": ", rows, " by ", depth, " by ", cols));
    Random random(rows + cols);
    const std::vector<float> a = left_factor(given, random);
    const std::vector<float> b = random.floats(depth * cols);
    std::vector<float> out(rows * (cols + 3), 1);
    PackedPanels panels;
    panels.assign(products, {turned ? packed_matrix(b.data(), cols, depth)
                                    : packed_matrix(b.data(), depth, cols),
                             turned});
    panels.multiply(packed_matrix(a.data(), rows, depth), {out.data(), rows, cols, cols + 3},
                    accumulate);
    for (size_t i = 0; i < out.size() && !testing::Test::HasFailure(); ++i) {
      const size_t r = i / (cols + 3);
      const size_t c = i % (cols + 3);
      Sum sum = accumulate || c >= cols ? 1 : 0;
      for (size_t k = 0; k < depth && c < cols; ++k)
        sum = exact(a[r * depth + k], b[turned ? c * depth + k : k * cols + c], sum);
      check(out[i], sum);
    }
  }
}

using Product = AtEachLevel;
RUN_AT_EACH_LEVEL(Product);

auto multiply_add_at(const std::string& level) {
  const bool fused = level != "baseline" || supported_levels().back() == "neon";
  return [=](float a, float b, float sum) { return fused ? std::fma(a, b, sum) : sum + a * b; };
}

TEST_P(Product, IsOneChainOfMultiplyAddsWithOrWithoutZeros) {
  check_products<float>(kernels().products, multiply_add_at(GetParam()),
                        [](float found, float wanted) { ASSERT_EQ(found, wanted); });
}

TEST_P(Product, ASmallOneIsAChainTooAtEveryWidth) {
  const auto exact = multiply_add_at(GetParam());
  Random random(2);
  for (size_t trial = 0; trial < 400; ++trial) {
    const auto [rows, depth, cols] = std::array{1 + trial % 17, trial % 19, 1 + trial / 8};
    const auto [accumulate, turn_a, turn_b] =
        std::array{(trial & 1) != 0, (trial & 2) != 0, (trial & 4) != 0};
    const std::vector<float> a = random.floats(rows * depth);
    const std::vector<float> b = random.floats(depth * cols);
    std::vector<float> out(rows * (cols + 3), 1);
    multiply_small({packed_matrix(a.data(), turn_a ? depth : rows, turn_a ? rows : depth), turn_a},
                   {packed_matrix(b.data(), turn_b ? cols : depth, turn_b ? depth : cols), turn_b},
                   {out.data(), rows, cols, cols + 3}, accumulate);
    for (size_t i = 0; i < out.size(); ++i) {
      const auto [r, c] = std::array{i / (cols + 3), i % (cols + 3)};
      float sum = 0;
      for (size_t k = 0; k < depth && c < cols; ++k) {
        sum = exact(a[turn_a ? k * rows + r : r * depth + k],
                    b[turn_b ? c * depth + k : k * cols + c], sum);
      }
      ASSERT_EQ(out[i], accumulate || c >= cols ? 1 + sum : sum) << trial << " at " << i;
    }
  }
}

std::vector<const ProductKernels*> all_bfloat_products() {
  std::vector<const ProductKernels*> all = supported_bfloat_products();
  all.push_back(&modelled_amx_products);
  return all;
}

TEST(BfloatProduct, RoundsTheFactorsAndNotTheSums) {
  for (const ProductKernels* products : all_bfloat_products()) {
    check_products<double>(
        *products,
        [](float a, float b, double sum) { return sum + double{to_bfloat(a)} * to_bfloat(b); },
        [](float found, double wanted) { ASSERT_NEAR(found, wanted, 1e-4); });
  }
}

void check_transposed(const ProductKernels& products, size_t depth, size_t rows, size_t cols) {
  Random random(depth);
  std::vector<float> a = random.floats(depth * rows);
  std::vector<float> b = random.floats(depth * cols);
  for (std::vector<float>* values : {&a, &b})
    std::ranges::transform(*values, values->begin(), to_bfloat);
  const size_t stride = padded_stride(cols);
  std::vector<float> out(rows * stride, 1);
  multiply_transposed(products, packed_matrix(a.data(), depth, rows),
                      packed_matrix(b.data(), depth, cols), packed_matrix(out.data(), rows, stride),
                      true);
  for (size_t i = 0; i < rows * cols; ++i) {
    double sum = 1;
    for (size_t k = 0; k < depth; ++k)
      sum += double{a[k * rows + i / cols]} * b[k * cols + i % cols];
    ASSERT_NEAR(out[i / cols * stride + i % cols], sum, 1e-4) << products.name << " " << depth;
  }
}

TEST_P(Product, TakesATransposedLeftFactor) {
  std::vector<const ProductKernels*> all = {&kernels().products};
  if (GetParam() == "baseline") std::ranges::copy(all_bfloat_products(), std::back_inserter(all));
  for (const ProductKernels* products : all) {
    check_transposed(*products, 0, 3, 20);
    check_transposed(*products, 1, 2, 3);
    check_transposed(*products, 97, 35, 45);
    check_transposed(*products, 21, 18, 1000);
  }
}

}  // namespace
}  // namespace embertide
