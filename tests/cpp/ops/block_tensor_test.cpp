#include <einsmith/einsmith.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace einsmith {
namespace {

Tensor random_block(const Dims& shape) {
  std::mt19937 random(shape[0] * 10 + shape[1]);
  Tensor made = Tensor::empty(shape, DType::f64);
  std::generate_n(static_cast<double*>(made.data()), made.size(),
                  [&] { return std::uniform_real_distribution(-1.0, 1.0)(random); });
  return made;
}

void expect_matrix_product(const Tensor& got, const Tensor& left, const Tensor& right) {
  ASSERT_EQ(got.shape(), (Dims{left.shape()[0], right.shape()[1]}));
  for (std::int64_t i = 0; i < got.shape()[0]; ++i) {
    for (std::int64_t k = 0; k < got.shape()[1]; ++k) {
      double sum = 0;
      for (std::int64_t j = 0; j < left.shape()[1]; ++j)
        sum += left.at<double>({i, j}) * right.at<double>({j, k});
      EXPECT_NEAR(got.at<double>({i, k}), sum, 1e-13);
    }
  }
}

TEST(BlockTensor, MultipliesTheBlocksThatMeet) {
  const Tensor a = random_block({2, 3});
  const Tensor b = random_block({3, 2});
  const sparse::BlockTensor x = sparse::block_tensor({{2, 3}, {2, 3}}, {{{0, 1}, a}, {{1, 0}, b}});
  const sparse::BlockTensor square = sparse::block_einsum("ij,jk->ik", {x, x});
  const Tensor* corner = square.find({1, 1});
  ASSERT_NE(corner, nullptr);
  expect_matrix_product(*corner, b, a);
  EXPECT_EQ(square.find({0, 1}), nullptr);
  EXPECT_EQ(square.sections(), x.sections());
  expect_matrix_product(square.to_dense(), x.to_dense(), x.to_dense());

  const Tensor dense = random_block({5, 4});
  expect_matrix_product(sparse::block_einsum("ij,jk->ik", {x, dense}).to_dense(), x.to_dense(),
                        dense);
}

TEST(BlockTensor, ComputesOnlyTheBlocksThatAreWanted) {
  const Tensor left = random_block({5, 4});
  const Tensor right = random_block({4, 5});
  const sparse::BlockTensor wanted =
      sparse::block_tensor({{2, 3}, {3, 2}}, {{{0, 0}, Tensor::placeholder({2, 3}, DType::f64)}});
  const sparse::BlockTensor got = sparse::block_einsum("ij,jk->ik", {left, right}, {}, &wanted);
  ASSERT_EQ(got.keys().size(), 1U);
  expect_matrix_product(got.blocks()[0], left.view({2, 4}, {4, 1}), right.view({4, 3}, {5, 1}));
  EXPECT_THROW(sparse::block_einsum("ij->", {wanted}), Error);
  EXPECT_THROW(static_cast<void>(wanted.to_dense()), Error);
  EXPECT_THROW(static_cast<void>(wanted.with_blocks({left})), Error);
}

}  // namespace
}  // namespace einsmith
