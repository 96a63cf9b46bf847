#include <algorithm>

#include "blas/cases.h"

namespace einsmith::blas::testing {
namespace {

template <class T>
struct Batch {
  std::vector<Plain> values;
  std::vector<Stored<T>> stored;
  Outputs<T> pointers;
  Index ld = 0;
};

template <class T>
class Batches : public Cases<T> {
 protected:
  template <class Make>
  Batch<T> batch(Index count, const Format& format, Make make) {
    Batch<T> result = {.ld = format.ld};
    for (Index n = 0; n < count; ++n) {
      result.values.push_back(make(n));
      result.pointers.push_back(
          result.stored.emplace_back(this->store(result.values[n], format)).data());
    }
    return result;
  }

  Batch<T> random_batch(Draw& draw, Index count, Index rows, Index columns) {
    return batch(count, draw.dense(rows, columns),
                 [&](Index /*n*/) { return draw.matrix(rows, columns); });
  }

  /// Well conditioned, with the large element of each row anywhere if `is_shuffled`.
  static Plain regular(Draw& draw, Index order, bool is_shuffled) {
    Plain a = draw.matrix(order, order);
    for (Index k = 0; k < order; ++k) a(k, k) = 4.0 * static_cast<double>(order);
    for (Index k = 0; is_shuffled && k < order; ++k) {
      const Index other = draw.below(order);
      for (Index j = 0; j < order; ++j) std::swap(a(k, j), a(other, j));
    }
    return a;
  }

  static void expect_near(const Plain& got, const Plain& wanted, double scale) {
    const double tolerance = 100 * scale * std::numeric_limits<Real<T>>::epsilon();
    for (std::size_t n = 0; n < got.elements.size(); ++n) {
      ASSERT_LE(std::abs(got.elements[n] - wanted.elements[n]), tolerance)
          << n << " of order " << got.rows;
    }
  }
};
TYPED_TEST_SUITE(Batches, Types);

Plain identity(Index order) {
  Plain result(order, order);
  for (Index k = 0; k < order; ++k) result(k, k) = 1;
  return result;
}

TYPED_TEST(Batches, Products) {
  this->for_each_case(60, [&](Draw& draw) {
    const Index count = draw.size(150);
    const auto [m, n, k] = std::array{draw.size(40), draw.size(40), draw.size(40)};
    const Op op_a = draw.op();
    const Op op_b = draw.op();
    const auto a =
        this->random_batch(draw, count, op_a == Op::none ? m : k, op_a == Op::none ? k : m);
    const auto b =
        this->random_batch(draw, count, op_b == Op::none ? k : n, op_b == Op::none ? n : k);
    const auto c = this->random_batch(draw, count, m, n);
    const Complex alpha = draw.scalar();
    const Complex beta = draw.scalar();
    gemm_batched(draw.handle, op_a, op_b, m, n, k, this->number(alpha), a.pointers, a.ld,
                 b.pointers, b.ld, this->number(beta), c.pointers, c.ld);
    for (Index i = 0; i < count; ++i) {
      ASSERT_TRUE(c.stored[i].holds(alpha * (a.values[i].with(op_a) * b.values[i].with(op_b)) +
                                    beta * c.values[i]));
    }
  });
}

TYPED_TEST(Batches, StridedProductsMayShareAFactor) {
  using T = TypeParam;
  constexpr Index kCount = 9000;
  const std::vector<T> a = {1, 2, 3, 4};
  std::vector<T> b(2 * kCount, 1);
  std::vector<T> c(3 * kCount, 7);
  for (Index n = 0; n < kCount; ++n) b[2 * n] = static_cast<Real<T>>(n);
  gemm_strided_batched({}, Op::none, Op::none, 2, 1, 2, 1, a.data(), 2, 0, b.data(), 2, 2, 0,
                       c.data(), 2, 3, kCount);
  for (Index n = 0; n < kCount; ++n) {
    ASSERT_EQ((std::vector(&c[3 * n], &c[3 * n] + 3)), (std::vector{T(n + 3), T(2 * n + 4), T(7)}));
  }
}

TYPED_TEST(Batches, TriangularSolves) {
  this->for_each_case(40, [&](Draw& draw) {
    const Index count = draw.size(100);
    const Index m = draw.size(40);
    const Index n = draw.size(40);
    const Index order = draw.side == Side::left ? m : n;
    const Op op = draw.op();
    const Structure structure = triangle_of(draw.diag);
    const auto a =
        this->batch(count, draw.triangle(Storage::dense, order, order, structure, draw.uplo),
                    [&](Index /*i*/) { return draw.square(order, order, structure, draw.uplo); });
    const auto x = this->random_batch(draw, count, m, n);
    const auto b = this->batch(count, draw.dense(m, n), [&](Index i) {
      return draw.side == Side::left ? a.values[i].with(op) * x.values[i]
                                     : x.values[i] * a.values[i].with(op);
    });
    trsm_batched(draw.handle, draw.side, draw.uplo, op, draw.diag, m, n, 2, a.pointers, a.ld,
                 b.pointers, b.ld);
    for (Index i = 0; i < count; ++i) ASSERT_TRUE(b.stored[i].holds(2.0 * x.values[i]));
  });
}

TYPED_TEST(Batches, FactorsSolvesAndInverses) {
  this->for_each_case(100, [&](Draw& draw) {
    const Index n = draw.below(5) == 0 ? 33 + draw.size(60) : draw.below(33);
    const Index count = draw.size(n > 32 ? 6 : 60);
    const Index sides = draw.size(40);
    const bool has_pivots = draw.below(4) != 0;
    const Op op = draw.op();
    const auto a = this->batch(count, draw.dense(n, n),
                               [&](Index /*i*/) { return this->regular(draw, n, has_pivots); });
    const auto x = this->random_batch(draw, count, n, sides);
    const auto b = this->batch(count, draw.dense(n, sides),
                               [&](Index i) { return a.values[i].with(op) * x.values[i]; });
    auto c = this->random_batch(draw, count, n, n);
    std::vector<int> rows(count * n);
    std::vector<int> info(count, -1);
    int* const pivots = has_pivots ? rows.data() : nullptr;
    const auto check_inverses = [&] {
      for (Index i = 0; i < count; ++i) {
        this->expect_near(a.values[i] * c.stored[i].values(), identity(n), 1);
        EXPECT_TRUE(c.stored[i].holds(c.stored[i].values()));
        c.stored[i].spoil();
        EXPECT_EQ(std::exchange(info[i], -1), 0);
      }
    };
    if (n <= 32) {
      matinv_batched(draw.handle, n, a.pointers, a.ld, c.pointers, c.ld, info.data());
      check_inverses();
    }

    getrf_batched(draw.handle, n, a.pointers, a.ld, pivots, info.data());
    for (Index i = 0; i < count; ++i) {
      Plain lower = identity(n);
      Plain upper = a.stored[i].values();
      Plain permuted = a.values[i];
      for (Index k = 0; k < n; ++k) {
        for (Index j = 0; j < k; ++j) std::swap(lower(k, j), upper(k, j));
        for (Index j = 0; has_pivots && j < n; ++j)
          std::swap(permuted(k, j), permuted(rows[i * n + k] - 1, j));
      }
      this->expect_near(lower * upper, permuted, static_cast<double>(n));
      EXPECT_EQ(std::exchange(info[i], -1), 0);
    }

    getrs_batched(draw.handle, op, n, sides, a.pointers, a.ld, pivots, b.pointers, b.ld);
    for (Index i = 0; i < count; ++i) this->expect_near(b.stored[i].values(), x.values[i], 1);
    getri_batched(draw.handle, n, a.pointers, a.ld, pivots, c.pointers, c.ld, info.data());
    check_inverses();
  });
}

TYPED_TEST(Batches, ASingularMatrixSetsOnlyItsOwnInfo) {
  this->for_each_case(24, [&](Draw& draw) {
    const Index n = 1 + draw.below(40);
    const Index count = 1 + draw.below(20);
    const Index singular = draw.below(count);
    const Index column = draw.below(n);
    const auto a = this->batch(count, draw.dense(n, n), [&](Index i) {
      Plain matrix = this->regular(draw, n, true);
      for (Index k = 0; i == singular && k < n; ++k) matrix(k, column) = 0;
      return matrix;
    });
    const auto c = this->random_batch(draw, count, n, n);
    std::vector<int> pivots(count * n);
    std::vector<int> info(count);
    std::vector<int> wanted(count);
    wanted[singular] = static_cast<int>(column + 1);
    getrf_batched(draw.handle, n, a.pointers, a.ld, pivots.data(), info.data());
    EXPECT_EQ(info, wanted);
    std::ranges::fill(info, -1);
    getri_batched(draw.handle, n, a.pointers, a.ld, pivots.data(), c.pointers, c.ld, info.data());
    EXPECT_EQ(info, wanted);
    for (Index i = 0; i < count; ++i) {
      if (i != singular) this->expect_near(a.values[i] * c.stored[i].values(), identity(n), 1);
    }
  });
}

}  // namespace
}  // namespace einsmith::blas::testing
