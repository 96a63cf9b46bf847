#include <algorithm>
#include <cmath>

#include "blas/cases.h"

namespace einsmith::blas::testing {
namespace {

template <class T>
using Level1 = Cases<T>;
TYPED_TEST_SUITE(Level1, Types);

constexpr Index kLong = 200000;

double magnitude(Complex z) { return std::abs(z.real()) + std::abs(z.imag()); }

TYPED_TEST(Level1, Maps) {
  using T = TypeParam;
  this->for_each_case(120, [&](Draw& draw) {
    const Index n = draw.size(draw.below(6) == 0 ? kLong : 300);
    const Plain x = draw.matrix(n, 1);
    const Plain y = draw.matrix(n, 1);
    const Complex alpha = draw.scalar();
    const auto xs = this->vector(draw, x);
    auto ys = this->vector(draw, y);
    axpy({}, n, this->number(alpha), xs.data(), xs.ld(), ys.data(), ys.ld());
    const Plain sum = alpha * x + y;
    EXPECT_TRUE(ys.holds(sum));
    swap({}, n, xs.data(), xs.ld(), ys.data(), ys.ld());
    EXPECT_TRUE(xs.holds(sum));
    EXPECT_TRUE(ys.holds(x));
    rot({}, n, xs.data(), xs.ld(), ys.data(), ys.ld(), 3, this->number(alpha));
    const Plain turned = 3.0 * sum + alpha * x;
    EXPECT_TRUE(xs.holds(turned));
    EXPECT_TRUE(ys.holds(3.0 * x + -std::conj(alpha) * sum));
    ys.spoil();
    copy({}, n, xs.data(), xs.ld(), ys.data(), ys.ld());
    EXPECT_TRUE(ys.holds(turned));
    scal({}, n, this->number(alpha), xs.data(), xs.ld());
    EXPECT_TRUE(xs.holds(xs.ld() > 0 ? alpha * turned : turned));
    if constexpr (ComplexElement<T>) {
      rscal({}, n, 2, ys.data(), ys.ld());
      EXPECT_TRUE(ys.holds(ys.ld() > 0 ? 2.0 * turned : turned));
    }
  });
}

TYPED_TEST(Level1, Reductions) {
  using T = TypeParam;
  this->for_each_case(120, [&](Draw& draw) {
    const Index n = draw.size(draw.below(6) == 0 ? kLong : 300);
    Plain x = draw.matrix(n, 1);
    for (Complex& element : x.elements) element = element == 0.0 ? 1 : element;
    for (int copies = 0; n > 0 && copies < 2; ++copies) {
      x(draw.below(n)) = -9;
      x(draw.below(n)) = 0;
    }
    const Plain y = draw.matrix(n, 1);
    const auto xs = this->vector(draw, x);
    const auto ys = this->vector(draw, y);
    const auto wanted = [&](Op op) { return this->number((x.with(op) * y)(0)); };
    if constexpr (ComplexElement<T>) {
      EXPECT_EQ(dotu({}, n, xs.data(), xs.ld(), ys.data(), ys.ld()), wanted(Op::transpose));
      EXPECT_EQ(dotc({}, n, xs.data(), xs.ld(), ys.data(), ys.ld()), wanted(Op::adjoint));
    } else {
      EXPECT_EQ(dot({}, n, xs.data(), xs.ld(), ys.data(), ys.ld()), wanted(Op::transpose));
    }
    if (xs.ld() < 0) x = Plain(0, 1);
    double total = 0;
    for (const Complex element : x.elements) total += magnitude(element);
    const auto from_one = [&](auto found) {
      return x.rows == 0 ? 0 : found - x.elements.begin() + 1;
    };
    EXPECT_EQ(asum({}, n, xs.data(), xs.ld()), total);
    EXPECT_EQ(nrm2({}, n, xs.data(), xs.ld()),
              Real<T>(std::sqrt((x.with(Op::adjoint) * x)(0).real())));
    EXPECT_EQ(iamax({}, n, xs.data(), xs.ld()),
              from_one(std::ranges::max_element(x.elements, {}, magnitude)));
    EXPECT_EQ(iamin({}, n, xs.data(), xs.ld()),
              from_one(std::ranges::min_element(x.elements, {}, magnitude)));
  });
}

TYPED_TEST(Level1, SumsDoNotDependOnAlignment) {
  using T = TypeParam;
  std::mt19937 random(1);
  std::normal_distribution<Real<T>> normal;
  for (const Index n : {600, 617, 1000, 1039}) {
    std::vector<T> values(n);
    std::generate_n(reinterpret_cast<Real<T>*>(values.data()), ComplexElement<T> ? 2 * n : n,
                    [&] { return normal(random); });
    std::vector<T> memory(n + 16);
    const auto sums = [&](const T* x) {
      return std::tuple(Views<T>::dot({x + 1, n - 1}, {x, n - 1}), asum({}, n, x, 1),
                        nrm2({}, n, x, 1));
    };
    for (int shift = 0; shift < 16; ++shift) {
      std::ranges::copy(values, memory.begin() + shift);
      EXPECT_EQ(sums(&memory[shift]), sums(values.data())) << n << " from " << shift;
    }
  }
}

TYPED_TEST(Level1, NormNeitherOverflowsNorUnderflows) {
  using T = TypeParam;
  using Limits = std::numeric_limits<Real<T>>;
  for (int power = Limits::min_exponent - Limits::digits; power < Limits::max_exponent - 6;
       ++power) {
    const Real<T> unit = std::ldexp(Real<T>{1}, power);
    const std::vector<T> x(100, T{3 * unit});
    ASSERT_EQ(nrm2({}, 100, x.data(), 1), 30 * unit) << power;
    ASSERT_EQ(nrm2({}, 49, x.data(), 2), 21 * unit) << power;
  }
  std::vector<T> x = {1, Limits::infinity(), Limits::denorm_min()};
  EXPECT_EQ(nrm2({}, 3, x.data(), 1), Limits::infinity());
  x[0] = Limits::quiet_NaN();
  EXPECT_TRUE(std::isnan(nrm2({}, 3, x.data(), 1)));
}

TYPED_TEST(Level1, SearchesTreatNanAndInfinityAsNetlibDoes) {
  using Limits = std::numeric_limits<Real<TypeParam>>;
  std::vector<TypeParam> x(70, Limits::infinity());
  EXPECT_EQ(iamax({}, 70, x.data(), 1), 1);
  EXPECT_EQ(iamin({}, 70, x.data(), 1), 1);
  x[1] = x[69] = Limits::quiet_NaN();
  x[0] = 2;
  x[40] = 1;
  EXPECT_EQ(iamax({}, 70, x.data(), 1), 3);
  EXPECT_EQ(iamin({}, 70, x.data(), 1), 41);
  EXPECT_EQ(iamax({}, 69, x.data() + 1, 1), 1);
}

TYPED_TEST(Level1, RotationZeroesTheSecondValueAtAnyScale) {
  using T = TypeParam;
  using Limits = std::numeric_limits<Real<T>>;
  for (const double scale : {1.0, 1024.0 * Limits::min(), Limits::max() / 8.0}) {
    this->for_each_case(40, [&](Draw& draw) {
      const Plain given = draw.matrix(2, 1);
      T a = this->number(scale * given(0));
      T b = this->number(scale * given(1));
      Real<T> c = 9;
      T s = 9;
      rotg({}, &a, &b, &c, &s);
      const double tolerance = 16 * Limits::epsilon();
      EXPECT_NEAR(c * c + std::norm(s), 1, tolerance);
      EXPECT_LE(std::abs(double{c} * given(0) + Complex(s) * given(1) - Complex(a) / scale),
                tolerance);
      EXPECT_LE(std::abs(double{c} * given(1) - std::conj(Complex(s)) * given(0)), tolerance);
    });
  }
}

TEST(Level1, ModifiedRotationKeepsTheWeightedLength) {
  for (const double weight : {1e-20, 1e-8, 0.5, 3.0, 1e9}) {
    for (const double other : {1e-12, 2.0, 1e17}) {
      double d1 = weight;
      double d2 = other;
      double x1 = 3;
      std::array<double, 5> param = {};
      rotmg({}, &d1, &d2, &x1, -2, param.data());
      double x = 3;
      double y = -2;
      rotm({}, 1, &x, 1, &y, 1, param.data());
      const double length = std::sqrt(9 * weight + 4 * other);
      EXPECT_NEAR(x / x1, 1, 1e-14);
      EXPECT_NEAR(std::sqrt(d2) * y / length, 0, 1e-14);
      EXPECT_NEAR(std::sqrt(d1) * std::abs(x) / length, 1, 1e-14);
    }
  }
}

TEST(Level1, LongSumsInSinglePrecisionStayExact) {
  if (runs_slowly()) GTEST_SKIP() << "too long to interpret or emulate";
  const float one = 1;
  EXPECT_EQ(sdot({}, 400000000, &one, 0, &one, 0), 4e8F);
}

}  // namespace
}  // namespace einsmith::blas::testing
