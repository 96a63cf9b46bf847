// The C++ entry points of index programs. The Python tests cover the language itself.

#include <einsmith/allocator.h>
#include <einsmith/compute.h>
#include <einsmith/half.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "api/source.h"
#include "core/refusal.h"

namespace einsmith {
namespace {

using symbolic::Expression;
using symbolic::Index;
using symbolic::Variable;

class Programs : public ::testing::Test {
 protected:
  const std::array<double, 4> numbers{0.25, 0.5, 0.75, 1.5};
  const Tensor vector = Tensor::borrow(numbers.data(), {4});
  const Tensor matrix = Tensor::borrow(numbers.data(), {2, 2});
  const Index i{"i"}, j{"j"};
  const Variable x{"x"}, y{"y"}, z{"z"};
};

TEST_F(Programs, TheBuilderMeansWhatTheTextDoes) {
  const Expression e = x(i);
  const std::vector<std::pair<Expression, std::string>> pairs = {
      {-e + 2 * e - e / 3.0, "-x[i] + 2 * x[i] - x[i] / 3.0"},
      {pow(e, 3) + max(e, 0.6) * min(i, e), "x[i] ** 3 + max(x[i], 0.6) * min(i, x[i])"},
      {where(e > 0.5, e <= 0.75, e != 0.5) + 2.0 * (i == 1) + 4 * (i < 2) + 8 * (i >= 3),
       "where(x[i] > 0.5, x[i] <= 0.75, x[i] != 0.5) + 2.0 * (i == 1) + 4 * (i < 2) + 8 * (i >= "
       "3)"},
      {imag(scale(std::complex(1.0, 2.0), cast(e, DType::f32))) + e, "3 * x[i]"},
      {sum({j}, x(j)) * e + prod({j}, x(j) + i) - mean({j}, x(j)),
       "3 * x[i] + prod[j](x[j] + i) - 0.75"},
      {max_over({j}, x(j) * e) - min_over({j}, x(j)), "1.5 * x[i] - 0.25"},
      {soft_plus(rcp(e)) + symbolic::call("erf", {e}), "soft_plus(rcp(x[i])) + erf(x[i])"},
      {e * ((i << 3 | 5) % 7 ^ (~i >> 1 & floor_divide(i, 2))),
       "x[i] * ((i << 3 | 5) % 7 ^ ~i >> 1 & i // 2)"},
      {atan2(gelu(e), erfc(e)) + clamp(rsqrt(e), log1p(e), expm1(e)) * log2(detach(e)),
       "atan2(gelu(x[i]), erfc(x[i])) + clamp(rsqrt(x[i]), log1p(x[i]), expm1(x[i])) * log2(x[i])"},
      {round(e) + sign(e - 0.5) + 2 * isnan(log(e - 0.5)) + 4 * isinf(log(e - 0.5)),
       "round(x[i]) + sign(x[i] - 0.5) + 2 * (i == 0) + 4 * (i == 1)"},
  };
  for (const auto& [value, text] : pairs) {
    const Tensor built = compute(Program().assign(y(i), value), {{"x", vector}});
    const Tensor parsed = compute("y[i] = " + text, {{"x", vector}});
    for (int n = 0; n < 4; ++n)
      EXPECT_DOUBLE_EQ(built.at<double>({n}), parsed.at<double>({n})) << text;
  }
}

TEST_F(Programs, CopiesAreIndependentAndTextCanBeBuiltOn) {
  const Program doubling("y[i] = 2 * x[i]");
  Program longer = doubling;
  longer.add_to(y(i), 1).assign(z(), sum({i}, y(i))).returns({z, y});
  EXPECT_EQ(longer.inputs(), std::vector<std::string>{"x"});
  EXPECT_EQ(longer.results(), (std::vector<std::string>{"z", "y"}));

  const std::vector<Tensor> results = compute_all(longer, {{"x", vector}});
  ASSERT_EQ(results.size(), 2);
  EXPECT_EQ(results[0].at<double>({}), 10);
  EXPECT_EQ(results[1].at<double>({3}), 4);
  EXPECT_EQ(compute(doubling, {{"x", vector}}).at<double>({3}), 3);
  EXPECT_EQ(compute("y[i] = 2 * x[i]", {{"x", vector}}).at<double>({3}), 3);
}

TEST_F(Programs, OnlyProgramsThatWereBuiltAlikeShareAKey) {
  const auto key = [&](const Expression& value) {
    return std::string(Program().assign(y(i, j), value).source().key());
  };
  const std::vector<Expression> values = {
      x(i, j), x(j, i), z(i, j), i, j, 1, 1.0, true, 2, -1, ~0ULL, ~0ULL - 1, i + j, i - j, j - i};
  for (const Expression& a : values) {
    for (const Expression& b : values) EXPECT_EQ(key(a) == key(b), &a == &b);
  }
  EXPECT_EQ(key(x(i, j) * 2), key(x(i, j) * 2));
}

TEST_F(Programs, ASharedExpressionIsWrittenOnceInEachScope) {
  Expression doubled = x(i);
  for (int n = 0; n < 100; ++n) doubled = doubled + doubled;
  EXPECT_EQ(compute(Program().assign(y(i), doubled), {{"x", vector}}).at<double>({1}), 0x1p99);

  const Expression product = x(j) * x(j);
  const Program twice =
      Program().assign(y(), sum({j}, product * 2 * product) + max_over({j}, product));
  double wanted = 2.25;
  for (const double number : numbers) wanted += 2 * std::pow(number, 4);
  EXPECT_DOUBLE_EQ(compute(twice, {{"x", vector}}).at<double>({}), wanted);
}

TEST_F(Programs, ALongChainIsRefusedAndFreedWithoutRecursion) {
  Expression chain = x(i);
  for (int n = 0; n < 500'000; ++n) chain = -chain;
  EXPECT_REFUSED(limit, "the limit is 100000", Program().assign(y(i), chain));
}

TEST_F(Programs, APlanTakesArgumentsByNameOrInOrder) {
  const Plan scaled = plan("y[i] = a * sum[j](x[i,j])",
                           {{"x", Tensor::placeholder({2, 2}, DType::f64)}, {"a", 0.0}});
  EXPECT_EQ(scaled({{"a", 2}, {"x", matrix}}).at<double>({1}), 4.5);
  Tensor half = Tensor::borrow(&numbers[1], {});
  half.set_negated(true);
  const Tensor out = Tensor::empty({2}, DType::f32);
  EXPECT_EQ(scaled({matrix, half}, out).data(), out.data());
  EXPECT_EQ(out.at<float>({0}), -0.375);
}

TEST_F(Programs, AHalfMayStandForANumberOfAPlan) {
  const Plan scaled = plan("y[i] = a * x[i]", {{"a", 0.0}, {"x", vector}});
  const Float16 half(2.5);
  const BFloat16 brain(2.5);
  const Float8E4M3FN finite(2.5);
  const Float8E5M2 ranging(2.5);
  for (Tensor factor : {Tensor::borrow(&half, {}), Tensor::borrow(&brain, {}),
                        Tensor::borrow(&finite, {}), Tensor::borrow(&ranging, {})}) {
    EXPECT_EQ(scaled(factor, vector).at<double>({1}), 1.25);
    factor.set_negated(true);
    EXPECT_EQ(scaled(factor, vector).at<double>({1}), -1.25);
  }
}

TEST_F(Programs, Float8ElementsAreReadAndWritten) {
  const std::array values = {Float8E4M3FN::from_bits(0x7e), Float8E4M3FN(-0.1)};
  const Tensor w = Tensor::borrow(values.data(), {2});
  const Tensor y = plan("y[i] = f8_e5m2(w[i] * 256)", {{"w", w}})(w);
  EXPECT_EQ(y.at<Float8E5M2>({0}).bits(), 0x7c);  // infinity
  EXPECT_EQ(y.at<Float8E5M2>({1}), -24);          // -26 lies midway to -28
}

// NOLINTBEGIN(bugprone-use-after-move,clang-analyzer-cplusplus.Move)
TEST_F(Programs, HandlesThatWereMovedFromStillWork) {
  Expression twice = 2 * x(i);
  const Expression taken_value = std::move(twice);
  const Expression left_behind = twice;
  Program program = Program().assign(y(i), left_behind + taken_value);
  const Program taken_program = std::move(program);
  Plan planned = plan(program.add_to(y(i), 1), {{"x", vector}});
  const Plan taken_plan = std::move(planned);
  EXPECT_EQ(planned(vector).at<double>({3}), 7);
  EXPECT_EQ(taken_plan(vector).at<double>({3}), 7);
  EXPECT_EQ(compute(taken_program, {{"x", vector}}).at<double>({3}), 6);
}
// NOLINTEND(bugprone-use-after-move,clang-analyzer-cplusplus.Move)

TEST_F(Programs, Refusals) {
  const Program two("y[i] = x[i]; z[i] = -x[i]; return y, z");
  const Tensor out = Tensor::zeros({4}, DType::f64);
  EXPECT_REFUSED(invalid_argument, "call compute_all", compute(two, {{"x", vector}, {"y", out}}));
  EXPECT_REFUSED(invalid_argument, "call run_all", plan(two, {{"x", vector}})(vector));
  EXPECT_REFUSED(invalid_argument, "by name", compute_all(two, {{"x", vector}}, {.out = out}));
  EXPECT_REFUSED(invalid_argument, "no option 'dtype'",
                 plan(two, {{"x", vector}}, {.dtype = DType::f32}));
  EXPECT_REFUSED(invalid_argument, "'x' has no memory",
                 compute_all(two, {{"x", Tensor::placeholder({4}, DType::f64)}}));
  const Tensor remote =
      Tensor::borrow(out.data(), DType::f64, {4}, {}, nullptr, {Device::Kind::cuda, 99});
  EXPECT_REFUSED(unsupported, "there is no device 'cuda:99'", compute_all(two, {{"x", remote}}));
  EXPECT_EQ(out.at<double>({3}), 0);

  EXPECT_REFUSED(invalid_argument, "'x0' is missing", plan("i->", {vector})({{"x", vector}}));
  EXPECT_REFUSED(syntax, "no statement", compute(Program(), {{"x", vector}}));
  EXPECT_REFUSED(syntax, "line 2, column 3", Program("y[i] = x[i]\nz ]"));
  EXPECT_REFUSED(syntax, "'j' is neither on the left nor reduced", Program().assign(y(i), x(j)));
  EXPECT_REFUSED(syntax, "'i' is in use already", Program().assign(y(i), sum({i}, x(i))));
  EXPECT_REFUSED(syntax, "unknown function 'selu'", symbolic::call("selu", {x(i)}));
  EXPECT_REFUSED(syntax, "takes 1 argument, not 0",
                 Program().assign(y(), symbolic::call("exp", {})));
  EXPECT_REFUSED(syntax, "may follow 'return'", Program(two).assign(y(), 1));
}

TEST_F(Programs, BuiltSubscriptsAndBoundsMeanWhatTheTextDoesAndCanBeSaved) {
  const Index n("n");
  const Expression place = cast(x(i) * 2, DType::i32);
  const auto from_x = [&] { return Program().assign(y(i), x(i)); };
  const std::vector<std::pair<Program, std::string>> pairs = {
      {Program().assign(y(i), x(2 * i + 1) - x(0) + pad(x(i - 1), 7) * x(wrap(i + 3))),
       "y[i] = x[2*i+1] - x[0] + pad(x[i-1], 7) * x[wrap(i+3)]"},
      {Program().assign(y(i), x(place) + x(edge(i + 1)) * x(reflect(i - 2))),
       "y[i] = x[i32(x[i] * 2)] + x[edge(i+1)] * x[reflect(i-2)]"},
      {Program().assign(y(symbolic::group({j, i < 2})), x(symbolic::group({i, j}))),
       "y[(j i<2)] = x[(i j)]"},
      {Program().assign(y(i), sum({j <= i}, x(j)) + mean({j <= i, j > i - 2}, x(j))),
       "y[i] = sum[j<=i](x[j]) + mean[i-2<j<=i](x[j])"},
      {Program().assign(y(n < 2), max_over(j, x(j), n) + argmin(j, x(j), n + 1)),
       "y[n<2] = max[j](x[j], n) + argmin[j](x[j], n+1)"},
      {Program().add_to(y(place < 5), x(i)), "y[i32(x[i] * 2) < 5] += x[i]"},
      {from_x().subtract_from(y(2 * i), 1).multiply(y(i + 1), x(i)).divide(y(i), 4),
       "y[i] = x[i]; y[2*i] -= 1; y[i+1] *= x[i]; y[i] /= 4"},
  };
  for (const auto& [program, text] : pairs) {
    const Tensor parsed = compute(text, {{"x", vector}});
    const Tensor built = Plan::load(plan(program, {{"x", vector}}).save())(vector);
    ASSERT_EQ(built.shape(), parsed.shape()) << text;
    for (std::int64_t at = 0; at < parsed.size(); ++at)
      EXPECT_EQ(built.at<double>({at}), parsed.at<double>({at})) << text;
  }
  EXPECT_REFUSED(syntax, "a bound compares the index", sum({i + 1 < 3}, x(i)));
  EXPECT_REFUSED(syntax, "where its index is introduced", Program().assign(y(i), x(i < 2)));
  EXPECT_REFUSED(index, "axis 0 of 'x'",
                 compute(Program().assign(y(i), x(place + 1)), {{"x", vector}}));
}

TEST_F(Programs, TypesFollowTheRulesThatAreAskedFor) {
  const Tensor counts = Tensor::zeros({3}, DType::u8);
  const auto type_under = [&](const TypeRules& rules) {
    return compute("y[] = sum[i](x[i]) / 2", {{"x", counts}}, {.types = rules}).dtype();
  };
  EXPECT_EQ(type_under({}), DType::f64);
  EXPECT_EQ(type_under({TypeRules::Library::pytorch}), DType::f32);
  EXPECT_EQ(type_under({TypeRules::Library::pytorch, DType::bf16}), DType::bf16);
  EXPECT_REFUSED(dtype, "default_float is int32",
                 type_under({TypeRules::Library::pytorch, DType::i32}));
}

TEST_F(Programs, AResultLiesInTheMemoryOfTheCallersAllocator) {
  alignas(64) static std::array<double, 4> room;
  const auto twice = [&] { return compute("y[i] = 2 * x[i]", {{"x", vector}}); };
  {
    const AllocatorScope scope([](std::size_t bytes) {
      return bytes == sizeof room ? std::shared_ptr<void>(&room, [](void*) {}) : nullptr;
    });
    EXPECT_EQ(twice().data(), room.data());
    EXPECT_NE(Tensor::zeros({5}, DType::f64).data(), room.data());
  }
  EXPECT_EQ(room, (std::array{0.5, 1.0, 1.5, 3.0}));
  EXPECT_NE(twice().data(), room.data());
}

}  // namespace
}  // namespace einsmith
