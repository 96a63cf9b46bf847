// Multiplies by weights that are stored as int8, with one scale for each column. They become floats
// as the product reads them, and are never stored as floats.

#include <einsmith/virtual_product.h>

#include <cstdint>
#include <iostream>
#include <vector>

using einsmith::Coordinate;
using einsmith::Ident;
using einsmith::Line;
using einsmith::StoredTensor;
using einsmith::Tensor;

class Dequantise : public einsmith::MatmulArgs<float> {
 public:
  explicit Dequantise(const einsmith::Bindings& tensors)
      : x_(tensors.input<float>(0)),
        weights_(tensors.input<std::int8_t>(1)),
        scales_(tensors.input<float>(2)),
        y_(tensors.output<float>(0)) {}

  [[nodiscard]] einsmith::TensorLayout layout(Ident operand) const override {
    if (operand == Ident::rhs) return weights_.layout();
    return (operand == Ident::lhs ? x_ : y_).layout();
  }

  Line<float> read_lhs(const Coordinate& at) override { return x_.read(at); }

  Line<float> read_rhs(const Coordinate& at) override {
    const Coordinate column = at / weights_.stride(1) % weights_.shape(1);
    return Line<float>(weights_.read(at)) * scales_.read(column * scales_.stride(0));
  }

  void write_out(const Coordinate& at, const Line<float>& sum) override { y_.write(at, sum); }

 private:
  StoredTensor<float> x_;
  StoredTensor<std::int8_t> weights_;
  StoredTensor<float> scales_;
  StoredTensor<float> y_;
};

int main() {
  const std::vector<float> x_values{1, 2, 3, 4, 5, 6};
  const std::vector<std::int8_t> weight_values{127, -128, 10, 20, -30, 40};
  const std::vector<float> scale_values{0.5F, 0.25F};
  const auto x = Tensor::borrow(x_values.data(), {2, 3});
  const auto weights = Tensor::borrow(weight_values.data(), {3, 2});
  const auto scales = Tensor::borrow(scale_values.data(), {2});
  const auto y = Tensor::empty({2, 2}, einsmith::DType::f32);

  const auto product = einsmith::plan_product<Dequantise>({x, weights, scales}, {y});
  product({x, weights, scales}, {y});
  for (int row = 0; row < 2; ++row) {
    std::cout << y.at<float>({row, 0}) << ' ' << y.at<float>({row, 1}) << '\n';
  }
}
