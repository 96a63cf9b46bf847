#include <einsmith/einsum.h>
#include <einsmith/program.h>
#include <einsmith/queue.h>
#include <einsmith/virtual_product.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <random>

#include "core/refusal.h"
#include "ops/virtual/digits.h"

namespace einsmith {
namespace {

using ::testing::HasSubstr;
using Index = std::int64_t;

template <class E = float>
Tensor whole_numbers(const Dims& shape, unsigned seed) {
  Tensor tensor = Tensor::empty(shape, dtype_of<E>());
  std::minstd_rand random(seed);
  std::generate_n(static_cast<E*>(tensor.data()), tensor.size(),
                  [&] { return static_cast<E>(static_cast<int>(random() % 9) - 4); });
  return tensor;
}

float at(const Tensor& tensor, const Dims& index) { return tensor.at<const float>(index); }

float sum_to(Index extent, const std::function<float(Index)>& term) {
  float sum = 0;
  for (Index k = 0; k < extent; ++k) sum += term(k);
  return sum;
}

void expect_matrix(const Tensor& got, const std::function<float(Index, Index)>& expected) {
  for (Index m = 0; m < got.shape()[0]; ++m) {
    for (Index n = 0; n < got.shape()[1]; ++n) {
      ASSERT_EQ(at(got, {m, n}), expected(m, n)) << m << ", " << n;
    }
  }
}

/// The plain policy, with any of its parts replaced by a function.
class Custom : public TensorArgs<float> {
 public:
  using Read = std::function<Line<float>(const Bindings&, const Coordinate&)>;
  struct Parts {
    Read lhs, rhs;
    std::function<void(const Bindings&, const Coordinate&, const Line<float>&)> out;
  };

  Custom(const Bindings& tensors, Parts parts)
      : TensorArgs(tensors), tensors_(tensors), parts_(std::move(parts)) {}

  Line<float> read_lhs(const Coordinate& c) override {
    return parts_.lhs ? parts_.lhs(tensors_, c) : TensorArgs::read_lhs(c);
  }
  Line<float> read_rhs(const Coordinate& c) override {
    return parts_.rhs ? parts_.rhs(tensors_, c) : TensorArgs::read_rhs(c);
  }
  void write_out(const Coordinate& c, const Line<float>& sum) override {
    parts_.out ? parts_.out(tensors_, c, sum) : TensorArgs::write_out(c, sum);
  }

 private:
  Bindings tensors_;
  Parts parts_;
};

VirtualProduct run(const std::vector<TensorArg>& inputs, const std::vector<TensorArg>& outputs,
                   const Custom::Parts& parts = {}) {
  VirtualProduct product = plan_product<Custom>(inputs, outputs, parts);
  product(inputs, outputs);
  return product;
}

StoredTensor<float> in(const Bindings& tensors, int number) { return tensors.input<float>(number); }
StoredTensor<float> out(const Bindings& tensors, int number) {
  return tensors.output<float>(number);
}

TEST(VirtualTensor, CountsInTheDocumentedUnits) {
  const TensorArg padded(Tensor::empty({64}, DType::f32), {2, 2, 2, 2}, {32, 16, 4, 1});
  const TensorArg wide(padded.buffer, {2, 2, 2, 2}, {32, 16, 4, 1}, 2);
  const TensorArg broadcast(Tensor::empty({8}, DType::f32).view({3, 8}, {0, 1}), 4);
  const auto state = std::make_shared<TensorArgs<float>>(Bindings({wide, broadcast}, {padded}));
  const TensorOutput<float> output(state);
  const auto expect = [](const VirtualTensorOperations<float>& tensor, const Dims& expected) {
    EXPECT_EQ(
        (Dims{tensor.rank(), tensor.shape(1), tensor.stride(1), tensor.len(), tensor.buffer_len()}),
        expected);
  };
  expect(TensorOutput<float>(output), {4, 2, 16, 16, 64});
  expect(TensorInput<float>(state, Ident::lhs), {4, 2, 16, 8, 32});
  expect(TensorInput<float>(state, Ident::rhs), {2, 8, 1, 6, 2});

  const TensorInput<float> input(state, Ident::lhs);
  EXPECT_EQ(input.read_window(3, 32).len(), 29);
  EXPECT_REFUSED(shape, "buffer_len is 32", input.read_window(3, 33));
  EXPECT_REFUSED(shape, "window of 2 lines", input.read_window(3, 5)[2]);
  EXPECT_REFUSED(invalid_argument, "no axis 4", output.shape(4));
  EXPECT_REFUSED(invalid_argument, "cannot be written", input.write(0, 1.0F));
  EXPECT_REFUSED(invalid_argument, "cannot be read", output.read(0));
  EXPECT_REFUSED(invalid_argument, "cannot be read", output.read_window(0, 1));
  EXPECT_REFUSED(shape, "needs 65 elements, and has 64", TensorArg(padded.buffer, {2, 2}, {63, 1}));
  EXPECT_REFUSED(shape, "lines of 4", TensorArg(padded.buffer, {2, 4}, {6, 1}, 4));
  EXPECT_REFUSED(shape, "line_size is 0",
                 static_cast<void>(TensorLayout{.line_size = 0}.buffer_len()));
  EXPECT_REFUSED(invalid_argument, "negative", TensorArg(padded.buffer, {2}, {-1}));
}

TEST(VirtualTensor, AWindowKeepsItsPolicyAlive) {
  const Tensor square = Tensor::placeholder({2, 2}, DType::f32);
  auto state = std::make_shared<TensorArgs<float>>(Bindings({square, square}, {square}));
  const std::weak_ptr<TensorArgs<float>> watched = state;
  const Window<float> window = TensorInput<float>(std::move(state), Ident::rhs).read_window(1, 4);
  ASSERT_FALSE(watched.expired());
  EXPECT_EQ(Program().assign(symbolic::Variable("y")(), window[2]).inputs(),
            std::vector<std::string>{"input1"});
}

/// Each coordinate is either refused, or is right at every index.
TEST(Coordinates, AgreeWithIntegers) {
  constexpr Index kRows = 12;
  constexpr Index kColumns = 16;
  std::minstd_rand random(1);
  int accepted = 0;
  for (int round = 0; round < 3000; ++round) {
    const Index row_stride = Dims{1, 16, 24, 17, 0}[random() % 5];
    const Index column_stride = Dims{1, 12, 2}[random() % 3];
    Coordinate coordinate =
        Coordinate({0, kRows, 1, row_stride}) + Coordinate({1, kColumns, 1, column_stride});
    std::vector<Index> values;
    values.reserve(kRows * kColumns);
    for (Index n = 0; n < kRows * kColumns; ++n) {
      values.push_back(n / kColumns * row_stride + n % kColumns * column_stride);
    }
    try {
      for (int step = 0; step < 3; ++step) {
        const Index x = Dims{1, 2, 3, 4, 8, 12, 16, 48}[random() % 8];
        const auto kind = random() % 4;
        coordinate = kind == 0   ? coordinate / x
                     : kind == 1 ? coordinate % x
                     : kind == 2 ? coordinate * x
                                 : x - coordinate;
        for (Index& value : values) {
          const Index rest = (value % x + x) % x;
          value = Dims{(value - rest) / x, rest, value * x, x - value}[kind];
        }
      }
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), ErrorCode::unsupported);
      continue;
    }
    ++accepted;
    ASSERT_EQ(coordinate.min(), std::ranges::min(values));
    ASSERT_EQ(coordinate.max(), std::ranges::max(values));
    for (const auto& [axis, extent] : {std::pair(0, kRows), std::pair(1, kColumns)}) {
      for (const virtuals::Digit& digit : virtuals::digits_of(axis, extent, coordinate.terms())) {
        for (Index n = 0; n < kRows * kColumns; ++n) {
          const Index index = axis == 0 ? n / kColumns : n % kColumns;
          values[n] -= index / digit.unit % digit.extent * virtuals::stride_of(coordinate, digit);
        }
      }
    }
    ASSERT_THAT(values, ::testing::Each(coordinate.offset()));
  }
  EXPECT_GT(accepted, 1000);
}

TEST(VirtualProduct, ThePlainPolicyIsAProductAtAnyWidthAndLayout) {
  for (const Dims& sizes :
       {Dims{8, 12, 20}, Dims{1, 1, 1}, Dims{4, 8, 0}, Dims{0, 4, 4}, Dims{1, 4, 4}}) {
    const Index m = sizes[0];
    const Index n = sizes[1];
    const Index k = sizes[2];
    for (const Index width : {Index{1}, std::min<Index>(n, 4)}) {
      const Tensor a = whole_numbers({m, k}, 1);
      const Tensor b = transpose(whole_numbers({n, k}, 2));
      const Tensor padded = whole_numbers({m, n + 4}, 3);
      const Tensor c = padded.view({m, n}, padded.strides());
      const auto product = plan_product<TensorArgs<float>>({{a, width}, {b, width}}, {{c, width}});
      product({a, b}, {c});
      const Tensor before = whole_numbers({m, n + 4}, 3);
      expect_matrix(padded, [&](Index i, Index j) {
        if (j >= n) return at(before, {i, j});
        return sum_to(k, [&](Index l) { return at(a, {i, l}) * at(b, {l, j}); });
      });
      EXPECT_LE(product.plan().flops(), plan("ik,kj", {a, b}).flops());
    }
  }
}

TEST(VirtualProduct, BroadcastsBatchesAndSumsInTheOutputsType) {
  const Tensor a = whole_numbers<std::int8_t>({2, 1, 3, 70}, 1);
  const Tensor b = whole_numbers<std::int8_t>({4, 70, 5}, 2);
  std::fill_n(static_cast<std::int8_t*>(a.data()), 70, 127);
  const Tensor c = Tensor::empty({2, 4, 3, 5}, DType::i32);
  const auto product = plan_product<TensorArgs<std::int8_t, std::int32_t>>({a, b}, {c});
  Queue().submit(product.plan(), product.arguments({a, b}, {c})).get();
  for (Index n = 0; n < c.size(); ++n) {
    const Dims index{n / 60, n / 15 % 4, n / 5 % 3, n % 5};
    ASSERT_EQ(c.at<std::int32_t>(index), sum_to(70, [&](Index k) {
                return a.at<std::int8_t>({index[0], 0, index[2], k}) *
                       b.at<std::int8_t>({index[1], k, index[3]});
              }));
  }
}

TEST(VirtualProduct, DequantisesGroupsInsideTheProductsStep) {
  constexpr Index kGroup = 32;
  const Tensor x = whole_numbers({24, 256}, 1);
  const Tensor weights = transpose(whole_numbers<std::int8_t>({96, 256}, 2));
  const Tensor scales = whole_numbers({96, 256 / kGroup}, 3);
  const Tensor y = Tensor::empty({24, 96}, DType::f32);
  const TensorArg like_weights(Tensor::placeholder(weights.shape(), DType::f32, weights.strides()),
                               4);
  int reads = 0;
  const auto dequantise = [&](const Bindings& t, const Coordinate& c) {
    ++reads;
    return t.input<std::int8_t>(2).read(c) * in(t, 3).read(c * 4 / kGroup);
  };
  const auto product = run({x, like_weights, {weights, 4}, scales}, {y}, {.rhs = dequantise});
  EXPECT_EQ(reads, 1);
  expect_matrix(y, [&](Index m, Index n) {
    return sum_to(256, [&](Index k) {
      return at(x, {m, k}) * weights.at<std::int8_t>({k, n}) * at(scales, {n, k / kGroup});
    });
  });
  ASSERT_EQ(product.plan().steps().size(), 1) << product.plan().explain();
  EXPECT_THAT(product.plan().explain(), HasSubstr("input3"));
  EXPECT_EQ(product.plan().workspace_bytes(), 0);
}

TEST(VirtualProduct, WritesOneOrSeveralOutputsFromTheFinalSum) {
  const Tensor a = whole_numbers({40, 700}, 1);
  const Tensor b = whole_numbers({700, 24}, 2);
  const Tensor bias = whole_numbers({24}, 3);
  const auto biased = [&](Index m, Index n) {
    return sum_to(700, [&](Index k) { return at(a, {m, k}) * at(b, {k, n}); }) + at(bias, {n});
  };
  const Tensor first = Tensor::empty({40, 24}, DType::f32);
  const auto one = run({a, b, {bias, 4}}, {{first, 4}}, {.out = [](auto& t, auto& c, auto& sum) {
                         out(t, 0).write(c, relu(sum + in(t, 2).read(c % 6)));
                       }});
  expect_matrix(first, [&](Index m, Index n) { return std::max(biased(m, n), 0.0F); });
  ASSERT_EQ(one.plan().steps().size(), 1) << one.plan().explain();
  EXPECT_THAT(one.plan().explain(), HasSubstr("relu"));

  const Tensor second = Tensor::empty({24, 40}, DType::f32);
  const auto two = run({a, b, bias}, {first, second}, {.out = [](auto& t, auto& c, auto& sum) {
                         const Line<float> value = sum + in(t, 2).read(c % 24);
                         out(t, 0).write(c, value);
                         out(t, 1).write(c % 24 * 40 + (39 - c / 24), abs(value));
                       }});
  expect_matrix(first, biased);
  expect_matrix(second, [&](Index n, Index m) { return std::abs(biased(39 - m, n)); });
  EXPECT_LT(two.plan().flops(), 1.5 * one.plan().flops());
}

TEST(VirtualProduct, ReadsWindowsConstantsAndTheOldOutput) {
  const Tensor signal = whole_numbers({5, 8}, 1);
  const TensorArg a(signal, {5, 6}, {8, 1});
  const Tensor b = Tensor::placeholder({6, 3}, DType::f32);
  const Tensor c = whole_numbers({5, 3}, 2);
  run({a, b, c}, {c},
      {.lhs =
           [](auto& t, auto& at) {
             const Window<float> window = in(t, 0).read_window(at, at + 3);
             return window[2] - window[0];
           },
       .rhs = [](auto&, auto&) { return 2.0F; },
       .out = [](auto& t, auto& at,
                 auto& sum) { out(t, 0).write(at, sum * in(t, 0).read(1) + in(t, 2).read(at)); }});
  const Tensor old = whole_numbers({5, 3}, 2);
  expect_matrix(c, [&](Index m, Index n) {
    const float sum = sum_to(6, [&](Index k) {
      return at(signal, {m, k + 2}) - at(signal, {m, k});
    });
    return 2 * sum * at(signal, {0, 1}) + at(old, {m, n});
  });
}

TEST(VirtualProduct, RefusesABadPolicyAtPlanning) {
  const Tensor a = whole_numbers({4, 6}, 1);
  const Tensor b = whole_numbers({6, 8}, 2);
  const Tensor c = Tensor::zeros({4, 8}, DType::f32);
  const auto reading = [&](const Custom::Read& lhs) { run({a, b}, {c}, {.lhs = lhs}); };
  const auto writing = [&](const decltype(Custom::Parts::out)& write) {
    run({a, b}, {c}, {.out = write});
  };
  using T = const Bindings&;
  using C = const Coordinate&;
  using L = const Line<float>&;
  EXPECT_REFUSED(invalid_argument, "output 0 cannot be read",
                 reading([](T t, C at) { return out(t, 0).read(at); }));
  EXPECT_REFUSED(invalid_argument, "input 1 cannot be written",
                 writing([](T t, C at, L sum) { in(t, 1).write(at, sum); }));
  EXPECT_REFUSED(shape, "from 1 to 24, but its buffer_len is 24",
                 reading([](T t, C at) { return in(t, 0).read(at + 1); }));
  EXPECT_REFUSED(shape, "from -1 to 22", reading([](T t, C at) { return in(t, 0).read(at - 1); }));
  EXPECT_REFUSED(unsupported, "divided by 5",
                 reading([](T t, C at) { return in(t, 0).read(at / 5); }));
  EXPECT_REFUSED(unsupported, "groups of 2 and of 3",
                 reading([](T t, C at) { return in(t, 0).read(at / 2) * in(t, 0).read(at / 3); }));
  EXPECT_REFUSED(invalid_argument, "divided by 0",
                 reading([](T t, C at) { return in(t, 0).read(at % 0); }));
  EXPECT_REFUSED(dtype, "input 1 is float32, but the policy needs int8",
                 reading([](T t, C at) { return t.input<std::int8_t>(1).read(at); }));
  EXPECT_REFUSED(invalid_argument, "needs input 2",
                 reading([](T t, C at) { return in(t, 2).read(at); }));
  EXPECT_REFUSED(invalid_argument, "no output", writing([](T, C, L) {}));
  EXPECT_REFUSED(invalid_argument, "several sums",
                 writing([](T t, C at, L sum) { out(t, 0).write(at / 2, sum); }));
  EXPECT_REFUSED(shape, "lines of 2 elements, where lines of 1",
                 run({a, {b, 2}}, {c}, {.lhs = [](T t, C at) { return in(t, 1).read(at); }}));
  EXPECT_REFUSED(shape, "(4, 6), (4, 6) and (4, 8)", run({a, a}, {c}));

  std::optional<Line<float>> line;
  Coordinate coordinate;
  const auto keep = [&](T t, C at) { return line.emplace(in(t, 0).read(coordinate = at)); };
  EXPECT_REFUSED(invalid_argument, "did not read itself",
                 run({a, b}, {c}, {keep, [&](T, C) { return *line; }}));
  EXPECT_REFUSED(invalid_argument, "another operand",
                 run({a, b}, {c}, {keep, [&](T t, C) { return in(t, 0).read(coordinate); }}));

  const auto product = plan_product<TensorArgs<float>>({a, b}, {c});
  EXPECT_REFUSED(shape, "input 1 has shape (4, 6)", product({a, a}, {c}));
  EXPECT_REFUSED(invalid_argument, "2 inputs and 1 output", product({a}, {c}));
  TensorArg shrunk(b);
  shrunk.buffer = a;
  EXPECT_REFUSED(shape, "48 stored elements, and the buffer 24", product({a, shrunk}, {c}));
  expect_matrix(c, [](Index, Index) { return 0.0F; });
}

}  // namespace
}  // namespace einsmith
