#include <MachineLearningCompiler/Tensor.h>
#include <einsmith/compute.h>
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
using detail::touched_contraction;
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

bool is_one_contraction(const einsmith::TreeOutline& outline) {
  return outline.nodes == 1 && outline.root_contracts;
}

/// Those of a `touched_contraction`.
std::array<einsmith::Argument, 3> arguments_of(Inputs inputs, const Tensor& output) {
  return {{{"a", borrow(*inputs[0])}, {"b", borrow(*inputs[1])}, {"out", borrow(output)}}};
}

/// Calls `use` with those arguments.
template <class Use>
auto with_arguments(Inputs inputs, const Tensor& output, std::string_view tree, const Use& use) {
  try {
    return use(arguments_of(inputs, output));
  } catch (const einsmith::Error& error) {
    if (error.code() != einsmith::ErrorCode::shape) throw;
    // The caller wrote a tree, and gets the refusal in its terms.
    einsmith::plan(tree, borrow(inputs), {.out = borrow(output), .strict = true});
    throw;
  }
}

void contract(Inputs inputs, Tensor& output, std::string_view tree,
              const einsmith::Program& program) {
  detail::check_data(inputs, output);
  with_arguments(inputs, output, tree, [&](const auto& arguments) {
    einsmith::compute(program, arguments, {.strict = true});
  });
}

/// For any other tree, whose value `write(operands, to)` stores. A contraction adds to the output,
/// and a permutation overwrites it.
template <class Write>
void update(Inputs inputs, Tensor& output, bool adds, const Write& write) {
  detail::check_data(inputs, output);
  const einsmith::Tensor out = borrow(output);
  const auto value = adds ? einsmith::Tensor::empty(out.shape(), einsmith::DType::f32) : out;
  write(borrow(inputs), value);
  if (adds) einsmith::compute("out[...] += value[...]", {{"value", value}, {"out", out}});
}

Error run_tree(Inputs inputs, Tensor& output, const std::string& tree) {
  return guarded([&] {
    const einsmith::TreeOutline outline = einsmith::outline_tree(tree);
    detail::check_count(inputs, outline.operands.size());
    if (is_one_contraction(outline)) {
      return contract(inputs, output, tree, touched_contraction(outline));
    }
    update(inputs, output, outline.root_contracts, [&](const auto& operands, const auto& to) {
      einsmith::einsum(tree, operands, {.out = to, .strict = true});
    });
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
    if (!is_one_contraction(outline)) {
      refuse(ErrorType::ExpectedSingleContraction,
             "touches need a tree of one contraction, but this one " +
                 (outline.nodes == 1 ? "is a permutation"
                                     : "has " + std::to_string(outline.nodes) + " nodes"));
    }
    check_touch(firstTouch, ErrorType::ExecuteWrongFirstTouchPrimitive);
    check_touch(lastTouch, ErrorType::ExecuteWrongLastTouchPrimitive);
    contract(std::array{&input0, &input1}, output, tree,
             touched_contraction(outline, firstTouch, lastTouch));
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
    contract(std::array{&input0, &input1}, output, "km,nk->nm",
             "out[n,m] += sum[k](a[k,m] * b[n,k])");
  });
}

struct EinsumOperation::Compiled {
  einsmith::Plan plan;
  bool is_program;  // of one contraction; else the plan is the tree's
  bool adds;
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
    const Tensor layout(nullptr, output.dim_sizes);
    const auto plan_program = [&](const auto& arguments) {
      return einsmith::plan(touched_contraction(outline), arguments, {.strict = true});
    };
    const bool is_program = is_one_contraction(outline);
    compiled_ = std::make_shared<const Compiled>(
        Compiled{is_program ? with_arguments(addresses(inputs), layout, tree, plan_program)
                            : einsmith::plan(tree, borrow(addresses(inputs)),
                                             {.out = borrow(layout), .strict = true}),
                 is_program, outline.root_contracts, std::move(shapes), output.dim_sizes});
  });
}

Error EinsumOperation::execute(const Refs& inputs, Tensor& output) {
  return execute(addresses(inputs), output);
}

Error EinsumOperation::execute(const std::vector<const Tensor*>& inputs, Tensor& output) {
  if (!compiled_) return setup_error_;
  return guarded([&] {
    compiled_->check_shapes(inputs, output);
    if (!compiled_->is_program) return update(inputs, output, compiled_->adds, compiled_->plan);
    detail::check_data(inputs, output);
    compiled_->plan(arguments_of(inputs, output));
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
