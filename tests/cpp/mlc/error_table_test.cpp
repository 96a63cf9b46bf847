// The mistakes and hard cases that docs/mlc.md lists. Codes are numbers, since those are fixed too.

#include <memory>

#include "mlc/support.h"

namespace mlc::testing {
namespace {

using Operation = std::unique_ptr<TensorOperation>;
using Pointers = std::vector<const Tensor*>;

constexpr const char* kValidProduct = "[0,1],[1,2]->[0,2]";

/// Nothing here may write to `out`.
class Refusal : public ::testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(values(out), values(sample({2, 4}, 2))); }

  void expect_from_every_call(int64_t code, const std::string& tree) {
    SCOPED_TRACE(tree);
    EXPECT_CODE(code, "column", einsum({a, b}, out, tree));
    EXPECT_CODE(code, "column", einsum(std::vector{&a, &b}, out, tree));
    EXPECT_CODE(code, "column", contraction(a, b, out, tree));
    EXPECT_CODE(code, "column", contraction(a, b, out, tree, UnaryType::Zero, UnaryType::Zero));
    const Operation broken(einsum_operation({{2, 3}, {3, 4}}, {2, 4}, tree));
    EXPECT_CODE(code, "column", broken->getSetupError());
    EXPECT_CODE(code, "column", broken->execute({a, b}, out));
  }

  Tensor a = sample({2, 3});
  Tensor b = sample({3, 4}, 1);
  Tensor out = sample({2, 4}, 2);
  Operation product{einsum_operation({{2, 3}, {3, 4}}, {2, 4}, kValidProduct)};
};

TEST_F(Refusal, GemmChecksRanksFirst) {
  Tensor cube({7, 7, 7});
  EXPECT_CODE(201, "{7, 7, 7}", gemm(cube, a, out));
  EXPECT_CODE(201, "{3}", gemm(b, Tensor({3}), out));
  EXPECT_CODE(201, "{7, 7, 7}", gemm(b, a, cube));
}

TEST_F(Refusal, ShapesThatDiffer) {
  EXPECT_CODE(102, "{3, 5}", gemm(Tensor({3, 5}), a, out));
  EXPECT_CODE(102, "{1, 3}", gemm(b, Tensor({1, 3}), out));
  EXPECT_CODE(102, "{1, 4}", gemm(Tensor({1, 4}), a, out));
  EXPECT_CODE(102, "{4, 2}", unary_identity(Tensor({4, 2}), out));
  EXPECT_CODE(102, "{8}", unary_relu(Tensor({8}), out));
  EXPECT_CODE(102, "input 1 has shape {2, 3}", product->execute({a, a}, out));
  EXPECT_CODE(102, "the output has shape {3, 4}", product->execute({a, b}, b));
}

TEST_F(Refusal, MissingLeftBracketArrowOrComma) {
  expect_from_every_call(1, "0,1],[1,2]->[0,2]");
  expect_from_every_call(1, "[0,1],1,2]->[0,2]");
  expect_from_every_call(1, "[0,1],[1,2]->0,2]");
  expect_from_every_call(1, "ij,jk->ik");
  expect_from_every_call(3, "[0,1],[1,2][0,2]");
  expect_from_every_call(3, "[0,1],[1,2]");
  expect_from_every_call(4, "[0,1][1,2]->[0,2]");
}

TEST_F(Refusal, MissingRightBracketOrId) {
  expect_from_every_call(2, "[0,1],[1,2]->[0,2");
  expect_from_every_call(2, "[0,1,[1,2]->[0,2]");
  expect_from_every_call(2, "[[0,1]->[1,0],[1,2]->[0,2]");
  expect_from_every_call(5, "[a,1],[1,2]->[0,2]");
  expect_from_every_call(5, "");
}

TEST_F(Refusal, TextOutsideTheGrammar) {
  expect_from_every_call(7, "[0,1],[1,2]->[0,2]]");
  expect_from_every_call(5, "[0,1,],[1,2]->[0,2]");
  expect_from_every_call(5, "[0,,1],[1,2]->[0,2]");
  expect_from_every_call(4, "[0 1],[1,2]->[0,2]");
  expect_from_every_call(8, "[0,1],[1,2]->[0,3]");
}

TEST_F(Refusal, EinsumWithTooFewOrTooManyInputs) {
  EXPECT_CODE(9, "is 1, but the tree takes 2", einsum({a}, out, kValidProduct));
  EXPECT_CODE(9, "is 0", einsum(std::vector<Tensor*>{}, out, kValidProduct));
  EXPECT_CODE(10, "is 3, but the tree takes 2", einsum({a, b, b}, out, kValidProduct));
  EXPECT_CODE(10, "takes 1", contraction(a, b, out, "[0,1]->[1,0]"));
}

TEST_F(Refusal, ExecuteWithTooFewOrTooManyInputs) {
  EXPECT_CODE(9, "is 1", product->execute({a}, out));
  EXPECT_CODE(10, "is 3", product->execute(Pointers{&a, &b, &b}, out));
}

TEST_F(Refusal, NullData) {
  Tensor hollow_b(nullptr, {3, 4});
  Tensor hollow_out(nullptr, {2, 4});
  EXPECT_CODE(11, "input 1", product->execute({a, hollow_b}, out));
  EXPECT_CODE(11, "input 1", product->execute(Pointers{&a, nullptr}, out));
  EXPECT_CODE(11, "input 1", einsum({a, hollow_b}, out, kValidProduct));
  EXPECT_CODE(11, "input 0", einsum(std::vector<Tensor*>{nullptr, &b}, out, kValidProduct));
  EXPECT_CODE(11, "input 1",
              contraction(a, hollow_b, out, kValidProduct, UnaryType::Zero, UnaryType::None));
  EXPECT_CODE(11, "input 0", gemm(hollow_b, a, out));
  EXPECT_CODE(11, "input 0", unary_relu(hollow_out, out));
  EXPECT_CODE(11, "input 0", unary_identity(hollow_out, out));
  EXPECT_CODE(11, "output", unary_zero(hollow_out));
  EXPECT_CODE(11, "output", contraction(a, b, hollow_out, kValidProduct));
}

TEST_F(Refusal, OneShotCallWithWrongRankOutputOrSizes) {
  EXPECT_CODE(102, "3 axes", contraction(Tensor({2, 3, 1}), b, out, kValidProduct));
  EXPECT_CODE(102, "(2, 5)", contraction(a, Tensor({3, 5}), out, kValidProduct));
  EXPECT_CODE(102, "(3, 2)", einsum({a}, out, "[0,1]->[1,0]"));
  EXPECT_CODE(102, "5 in operand 1", contraction(a, Tensor({5, 4}), out, kValidProduct));
  EXPECT_CODE(102, "1 in operand 1", contraction(a, Tensor({1, 4}), out, kValidProduct));
  EXPECT_CODE(102, "too large",
              contraction(a, Tensor(b.data, {3, ~uint64_t{0}}), out, kValidProduct));
}

TEST_F(Refusal, SetupChecksTheShapesToo) {
  const Operation wrong_output(einsum_operation({{2, 3}, {3, 5}}, {2, 4}, kValidProduct));
  EXPECT_CODE(102, "(2, 5)", wrong_output->getSetupError());
  EXPECT_CODE(102, "(2, 5)", wrong_output->execute({a, b}, out));
  EXPECT_CODE(9, "is 1",
              Operation(einsum_operation({{2, 3}}, {2, 4}, kValidProduct))->getSetupError());
}

TEST_F(Refusal, TouchesNeedOneContraction) {
  const auto touch = [&](const char* tree, int64_t first, int64_t last) {
    return contraction(a, b, out, tree, UnaryType{first}, UnaryType{last});
  };
  EXPECT_CODE(202, "2 nodes", touch("[[0,1]->[1,0]],[1,2]->[0,2]", 1, 0));
  EXPECT_CODE(202, "2 nodes", touch("[[0,1],[1,2]->[0,2]],[2,3]->[0,3]", 1, 0));
  EXPECT_CODE(202, "permutation", touch("[0,1]->[1,0]", 1, 0));
  EXPECT_CODE(104, "number 4", touch(kValidProduct, 4, 0));
  EXPECT_CODE(106, "number -1", touch(kValidProduct, 1, -1));
}

/// Ids are digits here, and id n has size n + 2.
void expect_right(const std::string& left, const std::string& right, const std::string& result) {
  const auto make = [](const std::string& ids, std::string& tree) {
    Shape shape;
    for (const char id : ids) {
      tree.append(shape.empty() ? "[" : ",").push_back(id);
      shape.push_back(id - '0' + 2);
    }
    tree += ']';
    return sample(shape, tree.size());
  };
  std::string tree;
  const Tensor a = make(left, tree);
  const Tensor b = make(right, tree += ",");
  Tensor out = make(result, tree += "->");
  const Values expected = plus_product({out, result}, {{a, left}, {b, right}});
  EXPECT_SUCCESS(contraction(a, b, out, tree, UnaryType::None, UnaryType::None));
  EXPECT_EQ(values(out), expected) << tree;
}

TEST(HardCase, TouchesOnOperandsInAnyOrder) {
  expect_right("01", "20", "21");
  expect_right("10", "02", "21");
  expect_right("3102", "2403", "41");
}

TEST(HardCase, TouchesWithTheLastIdFromTheSecondInput) { expect_right("01", "12", "02"); }

TEST(HardCase, ANodeNeedsNoKindOfDimension) {
  expect_right("1", "12", "2");
  expect_right("01", "1", "0");
  expect_right("0", "1", "01");
  expect_right("01", "01", "01");
  expect_right("013", "123", "023");
  expect_right("013", "12", "02");
}

TEST(HardCase, UnaryCallsAtRankOne) {
  const Tensor x = sample({3});
  Tensor y({3});
  EXPECT_SUCCESS(unary_identity(x, y));
  EXPECT_EQ(values(y), (Values{-5, -1, 5}));
  EXPECT_SUCCESS(unary_relu(x, y));
  EXPECT_EQ(values(y), (Values{0, 0, 5}));
  EXPECT_SUCCESS(unary_zero(y));
  EXPECT_EQ(values(y), (Values{0, 0, 0}));
}

TEST(HardCase, GemmWithLargeCompositeSizes) {
  const Tensor a = sample({5, 300});
  const Tensor b = sample({260, 5}, 1);
  Tensor out = sample({260, 300}, 2);
  const Values expected = plus_product({out, "nm"}, {{a, "km"}, {b, "nk"}});
  EXPECT_SUCCESS(gemm(a, b, out));
  EXPECT_EQ(values(out), expected);
}

TEST(HardCase, CopiesOfAnOwnerAreSeparate) {
  Tensor first = sample({3});
  const Tensor constructed = first;
  Tensor assigned({7, 7});
  assigned = first;
  fill_number(first, 9);
  for (const Tensor& copy : {constructed, assigned}) {
    EXPECT_TRUE(copy.ownsData);
    EXPECT_EQ(values(copy), (Values{-5, -1, 5}));
  }
}

}  // namespace
}  // namespace mlc::testing
