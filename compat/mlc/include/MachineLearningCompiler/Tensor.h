#pragma once

// The mlc interface, on einsmith. Its names are not ours to choose, and so differ in style.
// Every output may overlap the inputs.

#include <MachineLearningCompiler/Error.h>
#include <MachineLearningCompiler/UnaryType.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#pragma GCC visibility push(default)

namespace mlc {

/// A dense row-major array of floats.
struct Tensor {
  bool ownsData = false;
  float* data = nullptr;
  std::vector<uint64_t> dim_sizes;
  std::vector<uint64_t> strides;  // in elements; only `to_string` reads them

  Tensor() = delete;
  /// Borrows `elements`, which may be null.
  Tensor(float* elements, const std::vector<uint64_t>& shape);
  /// Owns a zero-filled buffer from `new[]`. Throws `std::bad_alloc` if there is no room for it.
  Tensor(const std::vector<uint64_t>& shape);

  /// A copy of an owner owns a copy of the elements, and a copy of a borrower borrows the same.
  Tensor(const Tensor& other);
  Tensor(Tensor&& other) noexcept;
  Tensor& operator=(Tensor other) noexcept;
  ~Tensor();

  /// The number of elements, which is 1 at rank 0.
  uint64_t size() const;
  /// The name, then the elements in nested brackets.
  std::string to_string(std::string name = "tensor") const;
};

/// A tree that is compiled for fixed shapes.
class TensorOperation {
 public:
  virtual ~TensorOperation() = default;

  /// Does what `einsum` does, on any tensors of those shapes.
  virtual Error execute(const std::vector<std::reference_wrapper<const Tensor>>& inputs,
                        Tensor& output) = 0;
  virtual Error execute(const std::vector<const Tensor*>& inputs, Tensor& output) = 0;

  /// Why it could not be compiled, which `execute` then returns too; or success.
  virtual Error getSetupError() const = 0;
};

/// Several threads may call `execute` at once.
class EinsumOperation : public TensorOperation {
 public:
  /// Reads only the tensors' shapes.
  EinsumOperation(const std::vector<std::reference_wrapper<const Tensor>>& inputs, Tensor& output,
                  const std::string& tree);

  Error execute(const std::vector<std::reference_wrapper<const Tensor>>& inputs,
                Tensor& output) override;
  Error execute(const std::vector<const Tensor*>& inputs, Tensor& output) override;
  Error getSetupError() const override;

  /// `T` is a tensor, a pointer to one or a reference wrapper.
  template <class T>
  Error execute(const std::vector<T>& inputs, Tensor& output) {
    return execute(addresses(inputs), output);
  }

  /// Whether the tensors are as many, and of the same shapes, as at setup.
  template <class T>
  Error hasSameDimensions(const std::vector<T>& inputs, const Tensor& output) const {
    return check_dimensions(addresses(inputs), output);
  }

 private:
  struct Compiled;

  template <class T>
  static std::vector<const Tensor*> addresses(const std::vector<T>& tensors) {
    std::vector<const Tensor*> result;
    result.reserve(tensors.size());
    for (const T& tensor : tensors) {
      if constexpr (std::is_pointer_v<T>) {
        result.push_back(tensor);
      } else {
        result.push_back(&static_cast<const Tensor&>(tensor));
      }
    }
    return result;
  }

  Error check_dimensions(const std::vector<const Tensor*>& inputs, const Tensor& output) const;

  Error setup_error_;
  std::shared_ptr<const Compiled> compiled_;  // null after a setup error
};

/// Evaluates a tree such as "[[0,1],[1,2]->[0,2]],[2,3]->[0,3]". If its root is a contraction, the
/// result is added to `output`. If its root is a permutation, the result overwrites `output`.
Error einsum(const std::vector<std::reference_wrapper<const Tensor>>& inputs, Tensor& output,
             const std::string& tree);
Error einsum(const std::vector<Tensor*>& inputs, Tensor& output, const std::string& tree);

/// Never null; the caller deletes it. Ask it for `getSetupError`.
TensorOperation* einsum_operation(const std::vector<std::vector<uint64_t>>& inputs,
                                  const std::vector<uint64_t>& output, const std::string& tree);

/// `einsum({input0, input1}, output, tree)`
Error contraction(const Tensor& input0, const Tensor& input1, Tensor& output,
                  const std::string& tree);

/// `output = lastTouch(firstTouch(output) + product)`, for a tree of one contraction.
Error contraction(const Tensor& input0, const Tensor& input1, Tensor& output,
                  const std::string& tree, UnaryType firstTouch, UnaryType lastTouch);

/// Column-major, so the shapes are {K, M}, {N, K} and {N, M}: it adds "[0,1],[2,0]->[2,1]".
Error gemm(const Tensor& input0, const Tensor& input1, Tensor& output);

Error unary_zero(Tensor& tensor);
/// These two overwrite an output of the input's shape. ReLU keeps a NaN.
Error unary_relu(const Tensor& input, Tensor& output);
Error unary_identity(const Tensor& input, Tensor& output);

// The fills do nothing at rank 0, or to null data. `i` is an element's flat index.

void fill_number(Tensor& tensor, float number);
/// `start + i * step`
void fill_counting_up(Tensor& tensor, float start, float step);
/// `start - i * step`
void fill_counting_down(Tensor& tensor, float start, float step);
/// `function(tensor, i)`, in any order.
void fill_lambda(Tensor& tensor, std::function<float(const Tensor&, size_t)> function);
/// Ratios of two draws from `std::rand`: finite and not negative, with a median of 1.
void fill_random(Tensor& tensor);

}  // namespace mlc

#pragma GCC visibility pop
