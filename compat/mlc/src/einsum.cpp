#include <MachineLearningCompiler/Tensor.h>
#include <einsmith/einsum.h>
#include <einsmith/plan.h>
#include <einsmith/threads.h>
#include <einsmith/tree.h>

#include <array>
#include <utility>

#include "checks.h"
#include "touches.h"

namespace mlc {
namespace {

using detail::guarded;
using detail::Inputs;
using detail::refuse;
using detail::Shape;
using detail::spell;
using Refs = std::vector<std::reference_wrapper<const Tensor>>;

#ifdef MLC_ONE_THREAD
[[maybe_unused]] const bool threads_are_set = (einsmith::set_num_threads(1), true);
#endif

einsmith::Tensor borrow(const Tensor& tensor) {
  einsmith::Dims shape;
  for (const uint64_t extent : tensor.dim_sizes) {
    if (!std::in_range<std::int64_t>(extent)) {
      refuse(ErrorType::ExecuteWrongDimension,
             "shape " + spell(tensor.dim_sizes) + " is too large");
    }
    shape.push_back(static_cast<std::int64_t>(extent));
  }
  return einsmith::Tensor::borrow(tensor.data, shape);
}

std::vector<einsmith::Tensor> borrow(Inputs inputs) {
  std::vector<einsmith::Tensor> operands;
  operands.reserve(inputs.size());
  for (const Tensor* input : inputs) operands.push_back(borrow(*input));
  return operands;
}

/// A contraction adds to the output, and a permutation overwrites it.
UnaryType first_touch_of(const einsmith::TreeOutline& outline) {
  return outline.root_contracts ? UnaryType::None : UnaryType::Zero;
}

/// `output = last(first(output) + product)`, where `write(operands, to)` stores the product. That
/// is whole before the output changes, so the output may overlap the inputs.
template <class Write>
void update(Inputs inputs, Tensor& output, UnaryType first, UnaryType last, const Write& write) {
  detail::check_data(inputs, output);
  const einsmith::Tensor destination = borrow(output);
  const std::span values(output.data, output.size());
  if (first == UnaryType::Zero || last == UnaryType::Zero) {
    write(borrow(inputs), destination);
    detail::apply(last, values);
  } else {
    const auto product = einsmith::Tensor::empty(destination.shape(), einsmith::DType::f32);
    write(borrow(inputs), product);
    detail::add_product(values, static_cast<const float*>(product.data()), first, last);
  }
}

void evaluate(Inputs inputs, Tensor& output, std::string_view tree, UnaryType first,
              UnaryType last = UnaryType::None) {
  update(inputs, output, first, last, [&](const auto& operands, const einsmith::Tensor& to) {
    einsmith::einsum(tree, operands, {.out = to, .strict = true});
  });
}

Error run_tree(Inputs inputs, Tensor& output, const std::string& tree) {
  return guarded([&] {
    const einsmith::TreeOutline outline = einsmith::outline_tree(tree);
    detail::check_count(inputs, outline.operands.size());
    evaluate(inputs, output, tree, first_touch_of(outline));
  });
}

void check_touch(UnaryType touch, ErrorType type) {
  if (touch >= UnaryType::None && touch <= UnaryType::Identity) return;
  refuse(type, "there is no UnaryType number " + std::to_string(static_cast<int64_t>(touch)));
}

}  // namespace

Error einsum(const Refs& inputs, Tensor& output, const std::string& tree) {
  std::vector<const Tensor*> addresses;
  addresses.reserve(inputs.size());
  for (const Tensor& input : inputs) addresses.push_back(&input);
  return run_tree(addresses, output, tree);
}

Error einsum(const std::vector<Tensor*>& inputs, Tensor& output, const std::string& tree) {
  return run_tree(inputs, output, tree);
}

Error contraction(const Tensor& input0, const Tensor& input1, Tensor& output,
                  const std::string& tree) {
  return run_tree(std::array{&input0, &input1}, output, tree);
}

Error contraction(const Tensor& input0, const Tensor& input1, Tensor& output,
                  const std::string& tree, UnaryType firstTouch, UnaryType lastTouch) {
  return guarded([&] {
    const einsmith::TreeOutline outline = einsmith::outline_tree(tree);
    if (outline.nodes != 1 || !outline.root_contracts) {
      refuse(ErrorType::ExpectedSingleContraction,
             "touches need a tree of one contraction, but this one " +
                 (outline.nodes == 1 ? "is a permutation"
                                     : "has " + std::to_string(outline.nodes) + " nodes"));
    }
    check_touch(firstTouch, ErrorType::ExecuteWrongFirstTouchPrimitive);
    check_touch(lastTouch, ErrorType::ExecuteWrongLastTouchPrimitive);
    evaluate(std::array{&input0, &input1}, output, tree, firstTouch, lastTouch);
  });
}

Error gemm(const Tensor& input0, const Tensor& input1, Tensor& output) {
  return guarded([&] {
    const Shape& a = input0.dim_sizes;
    const Shape& b = input1.dim_sizes;
    const Shape& c = output.dim_sizes;
    const bool matrices = a.size() == 2 && b.size() == 2 && c.size() == 2;
    if (!matrices || a[0] != b[1] || a[1] != c[1] || b[0] != c[0]) {
      refuse(matrices ? ErrorType::ExecuteWrongDimension : ErrorType::TensorExpected2DTensor,
             "gemm takes the shapes {K, M}, {N, K} and {N, M}, but got " + spell(a) + ", " +
                 spell(b) + " and " + spell(c));
    }
    evaluate(std::array{&input0, &input1}, output, "km,nk->nm", UnaryType::None);
  });
}

struct EinsumOperation::Compiled {
  einsmith::Plan plan;
  UnaryType first_touch;
  std::vector<Shape> input_shapes;
  Shape output_shape;

  void check_shapes(Inputs inputs, const Tensor& output) const {
    const auto refuse_shape = [](const std::string& name, const Tensor& given, const Shape& shape) {
      refuse(ErrorType::ExecuteWrongDimension, name + " has shape " + spell(given.dim_sizes) +
                                                   ", but was set up with shape " + spell(shape));
    };
    detail::check_count(inputs, input_shapes.size());
    for (std::size_t n = 0; n < inputs.size(); ++n) {
      if (inputs[n]->dim_sizes == input_shapes[n]) continue;
      refuse_shape("input " + std::to_string(n), *inputs[n], input_shapes[n]);
    }
    if (output.dim_sizes != output_shape) refuse_shape("the output", output, output_shape);
  }
};

EinsumOperation::EinsumOperation(const Refs& inputs, Tensor& output, const std::string& tree) {
  setup_error_ = guarded([&] {
    const einsmith::TreeOutline outline = einsmith::outline_tree(tree);
    detail::check_count(addresses(inputs), outline.operands.size());
    std::vector<Shape> shapes;
    shapes.reserve(inputs.size());
    for (const Tensor& input : inputs) shapes.push_back(input.dim_sizes);
    // Without its address, which might overlap an input now and never again.
    const einsmith::Tensor layout = borrow(Tensor(nullptr, output.dim_sizes));
    compiled_ = std::make_shared<const Compiled>(
        Compiled{einsmith::plan(tree, borrow(addresses(inputs)), {.out = layout, .strict = true}),
                 first_touch_of(outline), std::move(shapes), output.dim_sizes});
  });
}

Error EinsumOperation::execute(const Refs& inputs, Tensor& output) {
  return execute(addresses(inputs), output);
}

Error EinsumOperation::execute(const std::vector<const Tensor*>& inputs, Tensor& output) {
  if (!compiled_) return setup_error_;
  return guarded([&] {
    compiled_->check_shapes(inputs, output);
    update(inputs, output, compiled_->first_touch, UnaryType::None, compiled_->plan);
  });
}

Error EinsumOperation::getSetupError() const { return setup_error_; }

Error EinsumOperation::check_dimensions(const std::vector<const Tensor*>& inputs,
                                        const Tensor& output) const {
  if (!compiled_) return setup_error_;
  return guarded([&] { compiled_->check_shapes(inputs, output); });
}

TensorOperation* einsum_operation(const std::vector<Shape>& inputs, const Shape& output,
                                  const std::string& tree) {
  std::vector<Tensor> layouts;
  layouts.reserve(inputs.size());
  for (const Shape& shape : inputs) layouts.emplace_back(nullptr, shape);
  Tensor output_layout(nullptr, output);
  return new EinsumOperation(Refs(layouts.begin(), layouts.end()), output_layout, tree);
}

}  // namespace mlc
