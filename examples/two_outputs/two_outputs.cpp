// A layer that writes two outputs, as training needs: the product plus a bias, and the ReLU of
// that.

#include <einsmith/virtual_product.h>

#include <iostream>
#include <vector>

using einsmith::Coordinate;
using einsmith::Line;
using einsmith::StoredTensor;
using einsmith::Tensor;

/// Reads as the plain policy does, and replaces its write.
class Layer : public einsmith::TensorArgs<float> {
 public:
  explicit Layer(const einsmith::Bindings& tensors)
      : TensorArgs(tensors),
        bias_(tensors.input<float>(2)),
        before_(tensors.output<float>(0)),
        after_(tensors.output<float>(1)) {}

  void write_out(const Coordinate& at, const Line<float>& sum) override {
    // The coordinate is one of output 0. The other tensors have strides of their own.
    const Coordinate row = at / before_.stride(0) % before_.shape(0);
    const Coordinate column = at / before_.stride(1) % before_.shape(1);
    const Line<float> biased = sum + bias_.read(column * bias_.stride(0));
    before_.write(at, biased);
    after_.write(row * after_.stride(0) + column * after_.stride(1), relu(biased));
  }

 private:
  StoredTensor<float> bias_;
  StoredTensor<float> before_;
  StoredTensor<float> after_;
};

int main() {
  const std::vector<float> x_values{1, 2, 3, 4, 5, 6};
  const std::vector<float> weight_values{1, -1, 2, 1, -4, 1};
  const std::vector<float> bias_values{8.5F, -5};
  const auto x = Tensor::borrow(x_values.data(), {2, 3});
  const auto weights = Tensor::borrow(weight_values.data(), {3, 2});
  const auto bias = Tensor::borrow(bias_values.data(), {2});
  const auto before = Tensor::empty({2, 2}, einsmith::DType::f32);
  const auto after = Tensor::empty({2, 2}, einsmith::DType::f32).view({2, 2}, {1, 2});

  const auto layer = einsmith::plan_product<Layer>({x, weights, bias}, {before, after});
  layer({x, weights, bias}, {before, after});
  for (const Tensor& output : {before, after}) {
    for (int row = 0; row < 2; ++row) {
      std::cout << output.at<float>({row, 0}) << ' ' << output.at<float>({row, 1}) << '\n';
    }
  }
}
