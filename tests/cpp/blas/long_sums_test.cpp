#include <einsmith/blas.h>
#include <gtest/gtest.h>

#include <complex>
#include <vector>

#include "blas/cases.h"

namespace einsmith::blas::testing {
namespace {

TEST(LongSums, OfFloatsDoNotDrift) {
  if (runs_slowly()) GTEST_SKIP() << "too long to interpret or emulate";
  constexpr Index kTerms = 10'000'000;
  const std::vector<float> tenths(2 * kTerms, 0.1F);
  const std::vector<float> ones(2 * kTerms, 1);
  for (const Op op : {Op::none, Op::transpose}) {
    const bool is_plain = op == Op::none;
    const Index ld = is_plain ? 2 : kTerms;
    std::vector<float> y(2);
    sgemv({}, op, ld, is_plain ? kTerms : 2, 1, tenths.data(), ld, ones.data(), 1, 0, y.data(), 1);
    EXPECT_NEAR(y[1], 1e6, 1e3);
    std::vector<float> c(4);
    sgemm({}, op, Op::none, 2, 2, kTerms, 1, tenths.data(), ld, ones.data(), kTerms, 0, c.data(),
          2);
    EXPECT_NEAR(c[3], 1e6, 1e3);
  }
}

TEST(LongSums, InPiecesEqualPlainLoops) {
  using T = std::complex<float>;
  constexpr Index kOrder = 3;
  constexpr Index kTerms = 70'001;
  std::vector<T> a(kOrder * kTerms);
  for (std::size_t n = 0; n < a.size(); ++n) a[n] = T(n % 5, static_cast<float>(n % 7) - 3);
  const auto sum = [&](Index i, Index j) {
    T total = 0;
    for (Index k = 0; k < kTerms; ++k) total += a[i + k * kOrder] * std::conj(a[j + k * kOrder]);
    return total;
  };
  const T before(1, 2);
  std::vector<T> whole(kOrder * (kOrder + 1), before);
  std::vector<T> lower = whole;
  std::vector<T> y(2 * kOrder, before);
  cgemm({}, Op::none, Op::adjoint, kOrder, kOrder, kTerms, 2, a.data(), kOrder, a.data(), kOrder, 3,
        whole.data(), kOrder + 1);
  cherk({}, Fill::lower, Op::none, kOrder, kTerms, 2, a.data(), kOrder, 3, lower.data(),
        kOrder + 1);
  std::vector<T> x(kTerms);
  for (Index k = 0; k < kTerms; ++k) x[k] = std::conj(a[k * kOrder]);
  cgemv({}, Op::none, kOrder, kTerms, 2, a.data(), kOrder, x.data(), 1, 3, y.data(), -2);
  for (Index j = 0; j < kOrder; ++j) {
    for (Index i = 0; i <= kOrder; ++i) {
      const T expected = i < kOrder ? 2.0F * sum(i, j) + 3.0F * before : before;
      EXPECT_EQ(whole[i + j * (kOrder + 1)], expected);
      EXPECT_EQ(lower[i + j * (kOrder + 1)], i < j ? before : i == j ? expected.real() : expected);
    }
    EXPECT_EQ(y[2 * (kOrder - 1 - j)], 2.0F * sum(j, 0) + 3.0F * before);
    EXPECT_EQ(y[2 * j + 1], before);
  }
}

}  // namespace
}  // namespace einsmith::blas::testing
