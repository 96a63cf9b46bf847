#include <einsmith/blas.h>
#include <gtest/gtest.h>

#include <complex>
#include <random>
#include <vector>

#include "blas/cases.h"

namespace einsmith::blas::testing {
namespace {

template <class T>
using SharedSums = Cases<T>;
TYPED_TEST_SUITE(SharedSums, Types);

/// Enough for two threads at least, and now and then for several pieces of one.
Index draw_terms(Draw& draw, Index order) {
  return 4096 + draw.below(order <= 4 && !runs_slowly() ? 150'000 : 6000);
}

TYPED_TEST(SharedSums, OfGeneralProducts) {
  this->for_each_case(16, [&](Draw& draw) {
    const Index most = draw.coin() ? 4 : 20;
    const Index m = 1 + draw.below(most);
    const Index n = 1 + draw.below(most);
    const Index k = draw_terms(draw, most);
    const Op op_a = draw.op();
    const Op op_b = draw.op();
    const Plain a = draw.matrix(m, k);
    const Plain b = draw.matrix(k, n);
    const Plain c = draw.matrix(m, n);
    const Complex alpha = draw.scalar();
    const Complex beta = draw.scalar();
    const auto as = this->dense(draw, a.with(op_a));
    const auto bs = this->dense(draw, b.with(op_b));
    auto cs = this->dense(draw, c);
    if (beta == 0.0) cs.spoil();
    gemm(draw.handle, op_a, op_b, m, n, k, this->number(alpha), as.data(), as.ld(), bs.data(),
         bs.ld(), this->number(beta), cs.data(), cs.ld());
    EXPECT_TRUE(cs.holds(alpha * (a * b) + beta * c));
  });
}

TYPED_TEST(SharedSums, OfATriangle) {
  using T = TypeParam;
  this->for_each_case(12, [&](Draw& draw) {
    const Index n = 1 + draw.below(draw.coin() ? 4 : 20);
    const Index k = draw_terms(draw, n);
    const Structure structure = ComplexElement<T> ? Structure::hermitian : Structure::symmetric;
    const Op mirror = ComplexElement<T> ? Op::adjoint : Op::transpose;
    const Op op = draw.coin() ? Op::none : mirror;
    const Plain a = draw.matrix(n, k);
    const Plain c = draw.square(n, n, structure, draw.uplo);
    const auto beta = static_cast<Real<T>>(draw.scalar().real());
    const auto as = this->dense(draw, a.with(op));
    auto cs = this->store(c, draw.triangle(Storage::dense, n, n, structure, draw.uplo));
    if (beta == 0) cs.spoil();
    if constexpr (ComplexElement<T>) {
      cs.spoil_imaginary_diagonal();
      herk(draw.handle, draw.uplo, op, n, k, 2, as.data(), as.ld(), beta, cs.data(), cs.ld());
    } else {
      syrk(draw.handle, draw.uplo, op, n, k, 2, as.data(), as.ld(), beta, cs.data(), cs.ld());
    }
    EXPECT_TRUE(cs.holds(2.0 * (a * a.with(mirror)) + Complex(beta) * c));
  });
}

TYPED_TEST(SharedSums, HaveTheSameBitsEachTime) {
  using T = TypeParam;
  constexpr Index kOrder = 3;
  const Index terms = runs_slowly() ? 20'000 : 70'001;
  std::mt19937 random(1);
  std::uniform_real_distribution<Real<T>> uniform(0, 1);
  std::vector<T> a(kOrder * terms);
  for (T& element : a) element = uniform(random);
  const auto multiply = [&](Index columns) {
    std::vector<T> c(kOrder * columns);
    gemm({}, Op::transpose, Op::none, kOrder, columns, terms, 1, a.data(), terms, a.data(), terms,
         0, c.data(), kOrder);
    return c;
  };
  long double sum = 0;
  for (Index k = 0; k < terms; ++k) sum += std::real(a[terms + k]) * std::real(a[k]);
  const auto wanted = static_cast<double>(sum);
  for (const int threads : {2, 7}) {
    set_num_threads(threads);
    for (const Index columns : {Index{1}, kOrder}) {
      const std::vector<T> first = multiply(columns);
      EXPECT_NEAR(std::real(first[1]), wanted,
                  100 * std::numeric_limits<Real<T>>::epsilon() * wanted);
      for (int again = 0; again < 4; ++again) EXPECT_EQ(multiply(columns), first);
    }
  }
}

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
