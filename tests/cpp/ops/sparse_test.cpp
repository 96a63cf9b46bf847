// The sparse kernels beside plain loops, on memory that ends at an unreadable page. tests/python
// compares each operator with PyTorch.

#include <einsmith/error.h>
#include <einsmith/sparse.h>
#include <gmock/gmock.h>

#include <memory>
#include <random>

#include "ops/values.h"
#include "support/guarded_buffer.h"

namespace einsmith::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(Sparse, TheManualsExample) {
  const Tensor indices = tensor_of<std::int64_t>({0, 2, 0, 1, 0, 1}, {2, 3});
  const Tensor values = tensor_of<double>({1, 5, 2});
  const Tensor dense = tensor_of<double>({1, 0, 0, 1}, {2, 2});
  const sparse::SparseTensor s = sparse::sparse_coo_tensor(indices, values, Dims{3, 2});
  const Tensor product = std::get<Tensor>(sparse::einsum("ij,jk->ik", {s, dense}));
  EXPECT_THAT(values_of<double>(product), ElementsAre(0, 3, 0, 0, 5, 0));
  EXPECT_THAT(values_of<double>(sparse::softmax(s, 0).values()), ElementsAre(1, 1));
  EXPECT_THAT(
      [&] {
        sparse::sparse_coo_tensor(indices, values, Dims{2, 2});
      },
      ThrowsMessage<Error>(HasSubstr("entry 1 has index (2, 0)")));
}

TEST(Sparse, ViewsProductsAndPrograms) {
  // [[0, 2, 0], [3, 0, 4]], by columns
  const sparse::MatrixView view{sparse::MatrixView::Format::csc,
                                {2, 3},
                                tensor_of<std::int32_t>({1, 0, 1}, {3}),
                                tensor_of<std::int32_t>({0, 1, 2, 3}, {4}),
                                tensor_of<double>({3, 2, 4}, {3})};
  const Tensor x = tensor_of<double>({1, 10, 100}, {3});
  const std::vector<sparse::Operand> operands = {view, x};
  EXPECT_THAT(values_of<double>(std::get<Tensor>(sparse::einsum("ij,j->i", operands))),
              ElementsAre(20, 403));

  const sparse::SparseTensor a = view.to_tensor();
  const auto gram = std::get<sparse::SparseTensor>(sparse::einsum("ij,kj->ik", {a, a}));
  EXPECT_THAT(values_of<double>(gram.to_dense()), ElementsAre(4, 0, 0, 25));

  const std::vector<Argument> dense = {{"x", x}};
  const std::vector<sparse::SparseArgument> named = {{"a", a}};
  const Program program = "s[i,j] = a[i,j] * x[j]; y[i] = sum[j](s[i,j]) + 1; return s, y";
  const std::vector<sparse::AnyTensor> results = sparse::compute_all(program, dense, named);
  EXPECT_THAT(values_of<double>(std::get<sparse::SparseTensor>(results[0]).values()),
              ElementsAre(20, 3, 400));
  EXPECT_THAT(values_of<double>(std::get<Tensor>(results[1])), ElementsAre(21, 404));
  EXPECT_THAT([&] { sparse::on_entries(program, dense, named); },
              ThrowsMessage<Error>(HasSubstr("'a' must be coalesced")));
}

TEST(Sparse, InPlaceFormsLeaveOtherHandlesAlone) {
  const sparse::SparseTensor before =
      sparse::sparse_coo_tensor(tensor_of<std::int64_t>({1}, {1, 1}), tensor_of<float>({7}));
  sparse::SparseTensor x = before;
  sparse::resize_as_sparse_(x, sparse::zeros({3}));
  EXPECT_THAT(values_of<float>(x.to_dense()), ElementsAre(0, 7, 0));
  EXPECT_EQ(sparse::zero_(x).nnz(), 0);
  EXPECT_THAT(values_of<float>(before.to_dense()), ElementsAre(0, 7));
}

template <class T>
Tensor guarded(const std::vector<T>& values) {
  const auto buffer = std::make_shared<GuardedBuffer>(values.size() * sizeof(T), true);
  T* const first = reinterpret_cast<T*>(buffer->data());
  std::ranges::copy(values, first);
  return Tensor::borrow(first, {std::ssize(values)}, {}, buffer);
}

template <class T, class Index>
void expect_products_equal_loops(std::int64_t width) {
  constexpr std::int64_t kColumns = 2500;
  const std::vector<int> lengths = {0, 1, 2, 3, 31, 0, 33, 2049, 17};
  const std::int64_t rows = std::ssize(lengths);
  std::mt19937 bits(width);
  const auto small_numbers = [&](std::int64_t count) {
    std::vector<T> numbers(count);
    for (T& number : numbers) number = static_cast<T>(bits() % 5) - 2;
    return numbers;
  };
  std::vector<Index> starts = {0};
  std::vector<Index> columns;
  for (const int length : lengths) {
    for (int n = length; n-- > 0;) columns.push_back(kColumns - 1 - n * (kColumns / length));
    starts.push_back(static_cast<Index>(columns.size()));
  }
  const std::vector<T> values = small_numbers(std::ssize(columns));
  const std::vector<T> right = small_numbers(kColumns * width);
  const std::vector<T> left = small_numbers(rows * width);
  std::vector<T> product(rows * width);
  std::vector<T> dots = values;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (Index n = starts[row]; n < starts[row + 1]; ++n) {
      for (std::int64_t k = 0; k < width; ++k) {
        product[row * width + k] += values[n] * right[columns[n] * width + k];
        dots[n] += left[row * width + k] * right[columns[n] * width + k];
      }
    }
  }

  const sparse::SparseTensor s =
      sparse::sparse_csr_tensor(guarded(starts), guarded(columns), guarded(values));
  const Tensor b = guarded(right).view({kColumns, width}, {});
  const Tensor a = guarded(left).view({rows, width}, {});
  EXPECT_EQ(values_of<T>(sparse::addmm(a, s, b, 0)), product) << "width " << width;
  EXPECT_EQ(values_of<T>(sparse::sampled_addmm(s, a, transpose(b)).values()), dots)
      << "width " << width;
}

TEST(Sparse, ProductsEqualPlainLoops) {
  for (const int width : {1, 2, 3, 5, 8, 15, 16, 47, 250}) {
    expect_products_equal_loops<float, std::int32_t>(width);
    expect_products_equal_loops<float, std::int64_t>(width);
    expect_products_equal_loops<double, std::int32_t>(width);
    expect_products_equal_loops<double, std::int64_t>(width);
  }
}

}  // namespace
}  // namespace einsmith::testing
