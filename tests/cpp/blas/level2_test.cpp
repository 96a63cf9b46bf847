#include "blas/cases.h"

namespace einsmith::blas::testing {
namespace {

template <class T>
using Level2 = Cases<T>;
TYPED_TEST_SUITE(Level2, Types);

constexpr Index kLarge = 700;

/// Tall and wide ones too, which threads split differently.
std::pair<Index, Index> draw_shape(Draw& draw) {
  const Index kind = draw.below(8);
  return {draw.size(kind == 0   ? 40000
                    : kind == 1 ? 20
                                : kLarge),
          draw.size(kind == 0   ? 20
                    : kind == 1 ? 40000
                                : kLarge)};
}

TYPED_TEST(Level2, GeneralProducts) {
  this->for_each_case(240, [&](Draw& draw) {
    const auto [m, n] = draw_shape(draw);
    const bool is_band = draw.below(3) == 0;
    const Index kl = is_band ? draw.size(200) : m;
    const Index ku = is_band ? draw.size(200) : n;
    const Op op = draw.op();
    const Plain a = draw.band(m, n, kl, ku);
    const Plain x = draw.matrix(op == Op::none ? n : m, 1);
    const Plain y = draw.matrix(op == Op::none ? m : n, 1);
    const Complex alpha = draw.scalar();
    const Complex beta = draw.scalar();
    auto as = is_band ? this->store(a, draw.band_format(m, n, kl, ku)) : this->dense(draw, a);
    auto xs = this->vector(draw, x);
    auto ys = this->vector(draw, y);
    if (alpha == 0.0) as.spoil(), xs.spoil();
    if (beta == 0.0 && m * n > 0) ys.spoil();
    if (is_band) {
      gbmv(draw.handle, op, m, n, kl, ku, this->number(alpha), as.data(), as.ld(), xs.data(),
           xs.ld(), this->number(beta), ys.data(), ys.ld());
    } else {
      gemv(draw.handle, op, m, n, this->number(alpha), as.data(), as.ld(), xs.data(), xs.ld(),
           this->number(beta), ys.data(), ys.ld());
    }
    EXPECT_TRUE(ys.holds(m * n == 0 ? y : alpha * (a.with(op) * x) + beta * y));
  });
}

/// Large enough for a group's columns to lie apart, and wide enough for several sets of groups.
TYPED_TEST(Level2, WideProductsAndUpdates) {
  using T = TypeParam;
  this->for_each_case(4, [&](Draw& draw) {
    draw.handle.layout = Layout::column_major;
    const Index m = 256 + draw.below(20);
    const Index n = 1100 + draw.below(100);
    const Plain a = draw.matrix(m, n);
    const auto as = this->dense(draw, a);
    for (const Op op : {Op::none, Op::transpose, Op::adjoint}) {
      const Plain x = draw.matrix(op == Op::none ? n : m, 1);
      const Plain y = draw.matrix(op == Op::none ? m : n, 1);
      const auto xs = this->vector(draw, x);
      const auto ys = this->vector(draw, y);
      gemv(draw.handle, op, m, n, 2, as.data(), as.ld(), xs.data(), xs.ld(), 1, ys.data(), ys.ld());
      EXPECT_TRUE(ys.holds(2.0 * (a.with(op) * x) + y));
    }
    const Plain x = draw.matrix(m, 1);
    const Plain y = draw.matrix(n, 1);
    const auto xs = this->vector(draw, x);
    const auto ys = this->vector(draw, y);
    if constexpr (ComplexElement<T>) {
      geru(draw.handle, m, n, 2, xs.data(), xs.ld(), ys.data(), ys.ld(), as.data(), as.ld());
    } else {
      ger(draw.handle, m, n, 2, xs.data(), xs.ld(), ys.data(), ys.ld(), as.data(), as.ld());
    }
    EXPECT_TRUE(as.holds(a + 2.0 * (x * y.with(Op::transpose))));
  });
}

TYPED_TEST(Level2, SymmetricProducts) {
  using T = TypeParam;
  this->for_each_case(200, [&](Draw& draw) {
    const Index n = draw.size(kLarge);
    const auto storage = static_cast<Storage>(draw.below(3));
    const Index k = storage == Storage::band ? draw.size(300) : n;
    const bool is_hermitian = ComplexElement<T> && (storage != Storage::dense || draw.coin());
    const Structure structure = is_hermitian ? Structure::hermitian : Structure::symmetric;
    const Plain a = draw.square(n, k, structure, draw.uplo);
    const Plain x = draw.matrix(n, 1);
    const Plain y = draw.matrix(n, 1);
    const Complex alpha = draw.scalar();
    const Complex beta = draw.scalar();
    auto as = this->store(a, draw.triangle(storage, n, k, structure, draw.uplo));
    const auto xs = this->vector(draw, x);
    auto ys = this->vector(draw, y);
    if (is_hermitian) as.spoil_imaginary_diagonal();
    if (beta == 0.0) ys.spoil();
    const auto run = [&](auto dense, auto band, auto packed) {
      const T p = this->number(alpha);
      const T q = this->number(beta);
      if (storage == Storage::dense) {
        dense(draw.handle, draw.uplo, n, p, as.data(), as.ld(), xs.data(), xs.ld(), q, ys.data(),
              ys.ld());
      } else if (storage == Storage::band) {
        band(draw.handle, draw.uplo, n, k, p, as.data(), as.ld(), xs.data(), xs.ld(), q, ys.data(),
             ys.ld());
      } else {
        packed(draw.handle, draw.uplo, n, p, as.data(), xs.data(), xs.ld(), q, ys.data(), ys.ld());
      }
    };
    if constexpr (ComplexElement<T>) {
      run(is_hermitian ? hemv<T> : symv<T>, hbmv<T>, hpmv<T>);
    } else {
      run(symv<T>, sbmv<T>, spmv<T>);
    }
    EXPECT_TRUE(ys.holds(alpha * (a * x) + beta * y));
  });
}

TYPED_TEST(Level2, TriangularProductsAndSolvesUndoEachOther) {
  using T = TypeParam;
  this->for_each_case(240, [&](Draw& draw) {
    const Index n = draw.size(1100);
    const auto storage = static_cast<Storage>(draw.below(3));
    const Index k = storage == Storage::band ? draw.size(400) : n;
    const Op op = draw.op();
    const Plain a = draw.square(n, k, triangle_of(draw.diag), draw.uplo);
    const Plain x = draw.matrix(n, 1);
    const auto as = this->store(a, draw.triangle(storage, n, k, triangle_of(draw.diag), draw.uplo));
    const auto xs = this->vector(draw, x);
    const auto run = [&](auto dense, auto band, auto packed) {
      if (storage == Storage::dense) {
        dense(draw.handle, draw.uplo, op, draw.diag, n, as.data(), as.ld(), xs.data(), xs.ld());
      } else if (storage == Storage::band) {
        band(draw.handle, draw.uplo, op, draw.diag, n, k, as.data(), as.ld(), xs.data(), xs.ld());
      } else {
        packed(draw.handle, draw.uplo, op, draw.diag, n, as.data(), xs.data(), xs.ld());
      }
    };
    run(trmv<T>, tbmv<T>, tpmv<T>);
    EXPECT_TRUE(xs.holds(a.with(op) * x));
    run(trsv<T>, tbsv<T>, tpsv<T>);
    EXPECT_TRUE(xs.holds(x));
  });
}

TYPED_TEST(Level2, EitherTriangleOfATwoSidedBand) {
  using T = TypeParam;
  this->for_each_case(60, [&](Draw& draw) {
    const Index n = draw.size(100);
    const Index kl = draw.size(30);
    const Index ku = draw.size(30);
    Plain a = draw.band(n, n, kl, ku);
    const Plain x = draw.matrix(n, 1);
    const auto as = this->store(a, draw.band_format(n, n, kl, ku));
    const auto xs = this->store(x, {n, 1, [](Index i, Index /*j*/) { return i; }});
    for (Index j = 0; j < n; ++j) {
      for (Index i = 0; i < n; ++i) {
        if (draw.uplo == Fill::upper ? i > j : i < j) a(i, j) = 0;
      }
    }
    const auto band = band_view<const T>(as.data(), n, n, kl, ku, as.ld(), draw.handle.layout);
    Views<T>::multiply_in_place(band.as(Structure::triangular, draw.uplo), {xs.data(), n});
    EXPECT_TRUE(xs.holds(a * x));
  });
}

TEST(Level2, SolvesByAComplexDiagonalNearTheLargestNumber) {
  using T = std::complex<float>;
  constexpr float kHuge = 0x1.8p127F;
  const std::vector<T> a = {T(kHuge, kHuge), T(0), T(0), T(kHuge, kHuge)};
  std::vector<T> x = {T(kHuge, kHuge), T(kHuge, 0)};
  trsv({}, Fill::lower, Op::none, Diag::non_unit, 2, a.data(), 2, x.data(), 1);
  EXPECT_EQ(x, (std::vector<T>{T(1), T(0.5F, -0.5F)}));
}

TEST(Level2, AnInfinityMeetsNothingOutsideTheBand) {
  constexpr Index kOrder = 48;
  constexpr Index kWidth = 13;
  const std::vector<double> a(kOrder * (2 * kWidth + 1), 1);
  for (const Op op : {Op::none, Op::transpose}) {
    for (Index infinite = 0; infinite < kOrder; ++infinite) {
      std::vector<double> x(kOrder, 1);
      std::vector<double> y(kOrder);
      x[infinite] = std::numeric_limits<double>::infinity();
      dgbmv({}, op, kOrder, kOrder, kWidth, kWidth, 1, a.data(), 2 * kWidth + 1, x.data(), 1, 0,
            y.data(), 1);
      for (Index i = 0; i < kOrder; ++i) {
        const Index terms = std::min(i + kWidth + 1, kOrder) - std::max<Index>(i - kWidth, 0);
        ASSERT_EQ(y[i], std::abs(i - infinite) <= kWidth ? x[infinite] : terms)
            << i << " " << infinite;
      }
    }
  }
}

TYPED_TEST(Level2, OuterProducts) {
  using T = TypeParam;
  this->for_each_case(120, [&](Draw& draw) {
    const auto [m, n] = draw_shape(draw);
    const Plain a = draw.matrix(m, n);
    const Plain x = draw.matrix(m, 1);
    const Plain y = draw.matrix(n, 1);
    const Complex alpha = draw.scalar();
    const Op op = draw.coin() ? Op::adjoint : Op::transpose;
    const auto as = this->dense(draw, a);
    auto xs = this->vector(draw, x);
    const auto ys = this->vector(draw, y);
    if (alpha == 0.0) xs.spoil();
    const auto routine = [&] {
      if constexpr (ComplexElement<T>) {
        return op == Op::adjoint ? gerc<T> : geru<T>;
      } else {
        return ger<T>;
      }
    }();
    routine(draw.handle, m, n, this->number(alpha), xs.data(), xs.ld(), ys.data(), ys.ld(),
            as.data(), as.ld());
    EXPECT_TRUE(as.holds(a + alpha * (x * y.with(op))));
  });
}

TYPED_TEST(Level2, SymmetricUpdates) {
  using T = TypeParam;
  this->for_each_case(160, [&](Draw& draw) {
    const Index n = draw.size(kLarge);
    const bool is_packed = draw.coin();
    const bool is_hermitian = ComplexElement<T> && (is_packed || draw.coin());
    const Structure structure = is_hermitian ? Structure::hermitian : Structure::symmetric;
    const Op mirror = is_hermitian ? Op::adjoint : Op::transpose;
    const Plain a = draw.square(n, n, structure, draw.uplo);
    const Plain x = draw.matrix(n, 1);
    const Plain y = draw.matrix(n, 1);
    const Complex alpha = draw.scalar();
    auto as = this->store(
        a, draw.triangle(is_packed ? Storage::packed : Storage::dense, n, n, structure, draw.uplo));
    const auto xs = this->vector(draw, x);
    const auto ys = this->vector(draw, y);
    const auto run = [&](auto one, auto two, auto... ld) {
      if (is_hermitian) as.spoil_imaginary_diagonal();
      one(draw.handle, draw.uplo, n, 2, xs.data(), xs.ld(), as.data(), ld...);
      if (is_hermitian && alpha != 0.0) as.spoil_imaginary_diagonal();
      two(draw.handle, draw.uplo, n, this->number(alpha), xs.data(), xs.ld(), ys.data(), ys.ld(),
          as.data(), ld...);
    };
    if (!is_packed && !is_hermitian) {
      run(syr<T>, syr2<T>, as.ld());
    } else if constexpr (ComplexElement<T>) {
      is_packed ? run(hpr<T>, hpr2<T>) : run(her<T>, her2<T>, as.ld());
    } else {
      run(spr<T>, spr2<T>);
    }
    const Plain term = alpha * (x * y.with(mirror));
    EXPECT_TRUE(as.holds(a + 2.0 * (x * x.with(mirror)) + term + term.with(mirror)));
  });
}

}  // namespace
}  // namespace einsmith::blas::testing
