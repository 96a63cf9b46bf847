// Multiplies two matrices that the program owns, and shows what an error looks like.

#include <einsmith/einsmith.h>

#include <iostream>
#include <vector>

int main() {
  const std::vector<double> left{1, 2, 3, 4, 5, 6};
  const std::vector<double> right{7, 8, 9, 10, 11, 12};
  const auto a = einsmith::Tensor::borrow(left.data(), {2, 3});
  const auto b = einsmith::Tensor::borrow(right.data(), {3, 2});

  const einsmith::Tensor c = einsmith::einsum("ij,jk->ik", a, b);
  for (int row = 0; row < 2; ++row) {
    std::cout << c.at<double>({row, 0}) << ' ' << c.at<double>({row, 1}) << '\n';
  }

  try {
    einsmith::einsum("ij,jk->ik", a, a);
  } catch (const einsmith::Error& error) {
    std::cout << "refused: " << error.what() << '\n';
  }
}
