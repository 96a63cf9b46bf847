// What only C++ can say. tests/python/test_operations.py compares all five with NumPy.

#include <einsmith/operations.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <complex>
#include <vector>

#include "core/refusal.h"

namespace einsmith {
namespace {

using ::testing::ElementsAre;

TEST(Labelled, TheManualsExample) {
  std::vector<float> a{1, 2, 3, 4, 5, 6};
  std::vector<float> c{10, 20, NAN, 40};
  const Tensor buffer = Tensor::borrow(a.data(), {6});
  const OperandSpec a_mk(buffer, {2, 3}, {}, {'m', 'k'});  // packed: m is the fastest
  const OperandSpec a_kn(Tensor::borrow(a.data(), {3, 2}), {'k', 'n'});
  const OperandSpec c_mn(Tensor::borrow(c.data(), {2, 2}), {'m', 'n'});
  contract(a_mk, a_kn, c_mn, /*alpha=*/2, /*beta=*/0);
  EXPECT_THAT(c, ElementsAre(70, 88, 88, 112));
  reduce(a_mk, {Tensor::borrow(c.data(), {2}), {'m'}}, 1, 1, Operator::max,
         {.op_a = Operator::neg});
  EXPECT_THAT(c, ElementsAre(69, 86, 88, 112));
}

TEST(Labelled, ScalarsMayBeComplexAndDNeedNotBeC) {
  using Complex = std::complex<double>;
  const std::vector<Complex> x{{1, 2}, {3, -1}};
  const std::vector<double> y{2, 5};
  const Complex c{1, 1};
  Complex d;
  const auto scalar = [](auto* value) { return OperandSpec(Tensor::borrow(value, {}), {}); };
  contract({Tensor::borrow(x.data(), {2}), {7}}, {Tensor::borrow(y.data(), {2}), {7}}, scalar(&c),
           scalar(&d), Complex(0, 1), 3, {.op_a = Operator::conj});
  EXPECT_EQ(d, Complex(0, 1) * Complex(17, 1) + 3.0 * c);
}

TEST(Labelled, ChecksTheBufferOfEveryCallAndNotOnlyTheFirst) {
  const Tensor whole = Tensor::zeros({8}, DType::f32);
  const OperandSpec b(Tensor::zeros({4}, DType::f32), {'i'});
  const auto from = [&](const Tensor& buffer) { permute({buffer, {4}, {2}, {'i'}}, b); };
  from(whole);
  EXPECT_REFUSED(shape, "need 7 elements, and it has 6", from(whole.view({6}, {1})));
  EXPECT_REFUSED(invalid_argument, "not dense", from(whole.view({8}, {0})));
  EXPECT_REFUSED(invalid_argument, "no memory", from(Tensor::placeholder({8}, DType::f32)));
  EXPECT_REFUSED(invalid_argument, "op_b is given", permute(b, b, 1, {.op_b = Operator::neg}));
}

}  // namespace
}  // namespace einsmith
