#include "blas/cases.h"

namespace einsmith::blas::testing {
namespace {

template <class T>
using Level3 = Cases<T>;
TYPED_TEST_SUITE(Level3, Types);

constexpr Index kLargeOrder = 450;

Plain from_side(Side side, const Plain& a, const Plain& b) {
  return side == Side::left ? a * b : b * a;
}

TYPED_TEST(Level3, GeneralProducts) {
  this->for_each_case(300, [&](Draw& draw) {
    const Index kind = draw.below(12);
    const Index m = kind == 0 ? 600 + draw.size(40) : draw.size(kLargeOrder);
    const Index n = draw.size(kind == 1 ? 4000 : kind == 0 ? 70 : kLargeOrder);
    const Index k = draw.size(kind == 1 ? 40 : 900);
    const Op op_a = draw.op();
    const Op op_b = draw.op();
    const Plain a = draw.matrix(m, k);
    const Plain b = draw.matrix(k, n);
    const Plain c = draw.matrix(m, n);
    const Complex alpha = draw.scalar();
    const Complex beta = draw.scalar();
    auto as = this->dense(draw, a.with(op_a));
    auto bs = this->dense(draw, b.with(op_b));
    auto cs = this->dense(draw, c);
    if (alpha == 0.0) as.spoil(), bs.spoil();
    if (beta == 0.0) cs.spoil();
    gemm(draw.handle, op_a, op_b, m, n, k, this->number(alpha), as.data(), as.ld(), bs.data(),
         bs.ld(), this->number(beta), cs.data(), cs.ld());
    EXPECT_TRUE(cs.holds(alpha * (a * b) + beta * c));
  });
}

TYPED_TEST(Level3, SymmetricProducts) {
  using T = TypeParam;
  this->for_each_case(120, [&](Draw& draw) {
    const Index m = draw.size(kLargeOrder);
    const Index n = draw.size(kLargeOrder);
    const Index order = draw.side == Side::left ? m : n;
    const Structure structure =
        ComplexElement<T> && draw.coin() ? Structure::hermitian : Structure::symmetric;
    const Plain a = draw.square(order, order, structure, draw.uplo);
    const Plain b = draw.matrix(m, n);
    const Plain c = draw.matrix(m, n);
    const Complex alpha = draw.scalar();
    const Complex beta = draw.scalar();
    auto as = this->store(a, draw.triangle(Storage::dense, order, order, structure, draw.uplo));
    const auto bs = this->dense(draw, b);
    auto cs = this->dense(draw, c);
    if (beta == 0.0) cs.spoil();
    auto* routine = symm<T>;
    if constexpr (ComplexElement<T>) {
      if (structure == Structure::hermitian) routine = hemm<T>, as.spoil_imaginary_diagonal();
    }
    routine(draw.handle, draw.side, draw.uplo, m, n, this->number(alpha), as.data(), as.ld(),
            bs.data(), bs.ld(), this->number(beta), cs.data(), cs.ld());
    EXPECT_TRUE(cs.holds(alpha * from_side(draw.side, a, b) + beta * c));
  });
}

TYPED_TEST(Level3, RankUpdates) {
  using T = TypeParam;
  this->for_each_case(200, [&](Draw& draw) {
    const Index n = draw.size(700);
    const Index k = draw.size(n > 300 ? 40 : kLargeOrder);
    const bool is_hermitian = ComplexElement<T> && draw.coin();
    const Structure structure = is_hermitian ? Structure::hermitian : Structure::symmetric;
    const Op mirror = is_hermitian ? Op::adjoint : Op::transpose;
    const Op op = draw.coin() ? Op::none : mirror;
    const Index kind = draw.below(3);
    const Plain a = draw.matrix(n, k);
    const Plain b = kind == 0 ? a : draw.matrix(n, k);
    const Plain c = draw.square(n, n, structure, draw.uplo);
    const Complex alpha = is_hermitian && kind == 0 ? draw.scalar().real() : draw.scalar();
    const Complex beta = is_hermitian ? draw.scalar().real() : draw.scalar();
    const auto as = this->dense(draw, a.with(op));
    const auto bs = this->dense(draw, b.with(op));
    auto cs = this->store(c, draw.triangle(Storage::dense, n, n, structure, draw.uplo));
    if (is_hermitian && alpha != 0.0 && k > 0) cs.spoil_imaginary_diagonal();
    if (beta == 0.0) cs.spoil();
    const auto run = [&](auto one, auto both_ways, auto two, auto own_alpha, auto own_beta) {
      if (kind == 0) {
        return one(draw.handle, draw.uplo, op, n, k, own_alpha, as.data(), as.ld(), own_beta,
                   cs.data(), cs.ld());
      }
      (kind == 1 ? both_ways : two)(draw.handle, draw.uplo, op, n, k, this->number(alpha),
                                    as.data(), as.ld(), bs.data(), bs.ld(), own_beta, cs.data(),
                                    cs.ld());
    };
    if (!is_hermitian) {
      run(syrk<T>, syr2k<T>, syrkx<T>, this->number(alpha), this->number(beta));
    } else if constexpr (ComplexElement<T>) {
      run(herk<T>, her2k<T>, herkx<T>, alpha.real(), beta.real());
    }
    const Plain term = alpha * (a * b.with(mirror));
    Plain wanted = (kind == 1 ? term + term.with(mirror) : term) + beta * c;
    for (Index i = 0; is_hermitian && i < n; ++i) wanted(i, i) = wanted(i, i).real();
    EXPECT_TRUE(cs.holds(wanted));
  });
}

TYPED_TEST(Level3, TriangularProductsAndSolvesUndoEachOther) {
  this->for_each_case(240, [&](Draw& draw) {
    const Index m = draw.size(kLargeOrder);
    const Index n = draw.size(kLargeOrder);
    const Index order = draw.side == Side::left ? m : n;
    const Op op = draw.op();
    const Structure structure = triangle_of(draw.diag);
    const Plain a = draw.square(order, order, structure, draw.uplo);
    const Plain b = draw.matrix(m, n);
    const Complex alpha = draw.scalar();
    const Complex again = draw.scalar();
    auto as = this->store(a, draw.triangle(Storage::dense, order, order, structure, draw.uplo));
    auto bs = this->dense(draw, b);
    auto apart = this->dense(draw, b);
    apart.spoil();
    if (alpha == 0.0) bs.spoil();
    const auto& cs = draw.coin() ? bs : apart;
    trmm(draw.handle, draw.side, draw.uplo, op, draw.diag, m, n, this->number(alpha), as.data(),
         as.ld(), bs.data(), bs.ld(), cs.data(), cs.ld());
    EXPECT_TRUE(cs.holds(alpha * from_side(draw.side, a.with(op), b)));
    EXPECT_TRUE(&cs == &bs || alpha == 0.0 || bs.holds(b));
    if (again == 0.0) as.spoil();
    trsm(draw.handle, draw.side, draw.uplo, op, draw.diag, m, n, this->number(again), as.data(),
         as.ld(), cs.data(), cs.ld());
    EXPECT_TRUE(cs.holds(again * alpha * b));
  });
}

TYPED_TEST(Level3, SolvesByADiagonalWhoseReciprocalOverflows) {
  using T = TypeParam;
  const Real<T> tiny = 4 * std::numeric_limits<Real<T>>::denorm_min();
  const std::vector<T> a = {tiny, tiny, 0, 1};
  for (const Index columns : {2, 12}) {  // in scalars, and too many for that
    std::vector<T> b;
    std::vector<T> wanted;
    for (Index j = 0; j < columns; j += 2) {
      b.insert(b.end(), {2 * tiny, 1, tiny, 3});
      wanted.insert(wanted.end(), {2, 1, 1, 3});
    }
    trsm({}, Side::left, Fill::lower, Op::none, Diag::non_unit, 2, columns, 1, a.data(), 2,
         b.data(), 2);
    EXPECT_EQ(b, wanted);
  }
}

TYPED_TEST(Level3, TinySolves) {
  this->for_each_case(200, [&](Draw& draw) {
    const Index m = 1 + draw.below(this->kIsComplex ? 2 : 4);
    const Index n = 1 + draw.below(this->kIsComplex ? 2 : 4);
    const Index order = draw.side == Side::left ? m : n;
    const Op op = draw.op();
    const Structure structure = triangle_of(draw.diag);
    const Plain a = draw.square(order, order, structure, draw.uplo);
    const Plain x = draw.matrix(m, n);
    const Complex alpha = draw.scalar();
    const auto as =
        this->store(a, draw.triangle(Storage::dense, order, order, structure, draw.uplo));
    const auto bs = this->dense(draw, from_side(draw.side, a.with(op), x));
    trsm(draw.handle, draw.side, draw.uplo, op, draw.diag, m, n, this->number(alpha), as.data(),
         as.ld(), bs.data(), bs.ld());
    EXPECT_TRUE(bs.holds(alpha * x));
  });
}

TEST(Level3, AnInfinityMeetsNoZeroOfTheOtherTriangle) {
  constexpr Index kOrder = 40;
  const std::vector<double> a(kOrder * kOrder, 1);
  std::vector<double> b(kOrder * 2, 1);
  b[kOrder - 1] = std::numeric_limits<double>::infinity();
  dtrmm({}, Side::left, Fill::lower, Op::none, Diag::non_unit, kOrder, 2, 1, a.data(), kOrder,
        b.data(), kOrder, b.data(), kOrder);
  for (Index i = 0; i < kOrder - 1; ++i) EXPECT_EQ(b[i], i + 1);
}

TYPED_TEST(Level3, Sums) {
  this->for_each_case(160, [&](Draw& draw) {
    const Index m = draw.size(kLargeOrder);
    const Index n = draw.size(kLargeOrder);
    const Index shared = draw.below(6);  // C is A, B, both, or neither
    const Op op_a = shared == 0 || shared == 2 ? Op::none : draw.op();
    const Op op_b = shared == 1 || shared == 2 ? Op::none : draw.op();
    const Plain a = draw.matrix(m, n);
    const Plain b = shared == 2 ? a : draw.matrix(m, n);
    const Complex alpha = draw.scalar();
    const Complex beta = draw.scalar();
    auto as = this->dense(draw, a.with(op_a));
    auto own_b = this->dense(draw, b.with(op_b));
    auto own_c = this->dense(draw, a);
    own_c.spoil();
    if (alpha == 0.0 && shared != 2) as.spoil();
    if (beta == 0.0) own_b.spoil();
    const auto& bs = shared == 2 ? as : own_b;
    const auto& cs = shared == 0 ? as : shared <= 2 ? bs : own_c;
    geam(draw.handle, op_a, op_b, m, n, this->number(alpha), alpha == 0.0 ? nullptr : as.data(),
         as.ld(), this->number(beta), bs.data(), bs.ld(), cs.data(), cs.ld());
    EXPECT_TRUE(cs.holds(alpha * a + beta * b));
  });
}

TYPED_TEST(Level3, DiagonalProducts) {
  this->for_each_case(100, [&](Draw& draw) {
    const Index m = draw.size(kLargeOrder);
    const Index n = draw.size(kLargeOrder);
    const bool is_repeated = draw.below(5) == 0;
    const Plain a = draw.matrix(m, n);
    const Plain x = draw.matrix(is_repeated ? 1 : draw.side == Side::left ? m : n, 1);
    const auto as = this->dense(draw, a);
    const auto xs = this->vector(draw, x);
    auto apart = this->dense(draw, a);
    apart.spoil();
    const auto& cs = draw.coin() ? as : apart;
    dgmm(draw.handle, draw.side, m, n, as.data(), as.ld(), xs.data(), is_repeated ? 0 : xs.ld(),
         cs.data(), cs.ld());
    Plain wanted = a;
    for (Index j = 0; j < n; ++j) {
      for (Index i = 0; i < m; ++i)
        wanted(i, j) *= x(is_repeated ? 0 : draw.side == Side::left ? i : j);
    }
    EXPECT_TRUE(cs.holds(wanted));
  });
}

TYPED_TEST(Level3, PackingAndUnpacking) {
  this->for_each_case(40, [&](Draw& draw) {
    const Index n = draw.size(100);
    const Plain a = draw.matrix(n, n);
    auto full =
        this->store(a, draw.triangle(Storage::dense, n, n, Structure::triangular, draw.uplo));
    auto packed =
        this->store(a, draw.triangle(Storage::packed, n, n, Structure::triangular, draw.uplo));
    packed.spoil();
    trttp(draw.handle, draw.uplo, n, full.data(), full.ld(), packed.data());
    EXPECT_TRUE(packed.holds(a));
    full.spoil();
    tpttr(draw.handle, draw.uplo, n, packed.data(), full.data(), full.ld());
    EXPECT_TRUE(full.holds(a));
  });
}

}  // namespace
}  // namespace einsmith::blas::testing
