// A dense layer, relu(bias + x w), through the mlc interface.

#include <MachineLearningCompiler/Tensor.h>

#include <iostream>
#include <memory>

int main() {
  mlc::Tensor x({2, 3});
  mlc::Tensor w({3, 2});
  mlc::Tensor y({2, 2});
  mlc::fill_counting_up(x, 1, 1);
  mlc::fill_counting_down(w, 2, 1);
  mlc::fill_number(y, 10);  // the bias, since a contraction adds to its output

  const mlc::Error error =
      mlc::contraction(x, w, y, "[0,1],[1,2]->[0,2]", mlc::UnaryType::None, mlc::UnaryType::ReLU);
  if (error.type != mlc::ErrorType::None) {
    std::cerr << error.message << '\n';
    return 1;
  }
  std::cout << y.to_string("y") << '\n';

  const std::unique_ptr<mlc::TensorOperation> transpose(
      mlc::einsum_operation({{2, 3}}, {3, 2}, "[0,1]->[1,0]"));
  std::cout << transpose->execute({x}, w).message << '\n';
  std::cout << transpose->execute({y}, w).message << '\n';
}
