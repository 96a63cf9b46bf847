#pragma once

// A matrix product that reaches its operands only through a policy.

#include <einsmith/argument.h>
#include <einsmith/detail/never_emptied.h>
#include <einsmith/error.h>
#include <einsmith/export.h>
#include <einsmith/plan.h>
#include <einsmith/virtual_tensor.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

namespace einsmith {

/// The operands of `out[..., m, n] = sum over k of lhs[..., m, k] * rhs[..., k, n]`.
enum class Ident : std::uint8_t { lhs, rhs, out };

/// A policy: what the product's operands are. It is made from `Bindings`, and is the state that the
/// handles below share. The operands are read as `EI`, and multiplied and summed as `EO`.
template <class EI, class EO = EI>
class MatmulArgs {
 public:
  using Input = EI;
  using Output = EO;

  virtual ~MatmulArgs() = default;

  /// The layout that an operand's coordinates refer to. Leading axes broadcast as in `matmul`.
  [[nodiscard]] virtual TensorLayout layout(Ident operand) const = 0;
  virtual Line<EI> read_lhs(const Coordinate& coordinate) = 0;
  virtual Line<EI> read_rhs(const Coordinate& coordinate) = 0;
  /// Gets the final sum.
  virtual void write_out(const Coordinate& coordinate, const Line<EO>& line) = 0;

  /// By default these have the lines that `read_lhs` and `read_rhs` give, while the policy lives.
  virtual Window<EI> read_window_lhs(const Coordinate& start, const Coordinate& end) {
    return {std::bind_front(&MatmulArgs::read_lhs, this), start, end,
            layout(Ident::lhs).buffer_len()};
  }
  virtual Window<EI> read_window_rhs(const Coordinate& start, const Coordinate& end) {
    return {std::bind_front(&MatmulArgs::read_rhs, this), start, end,
            layout(Ident::rhs).buffer_len()};
  }
};

/// The policy of plain memory: inputs 0 and 1 are the operands, and output 0 is the product.
template <class EI, class EO = EI>
class TensorArgs : public MatmulArgs<EI, EO> {
 public:
  explicit TensorArgs(const Bindings& tensors)
      : lhs_(tensors.input<EI>(0)), rhs_(tensors.input<EI>(1)), out_(tensors.output<EO>(0)) {}

  [[nodiscard]] TensorLayout layout(Ident operand) const override {
    if (operand == Ident::out) return out_.layout();
    return (operand == Ident::lhs ? lhs_ : rhs_).layout();
  }
  Line<EI> read_lhs(const Coordinate& coordinate) override { return lhs_.read(coordinate); }
  Line<EI> read_rhs(const Coordinate& coordinate) override { return rhs_.read(coordinate); }
  void write_out(const Coordinate& coordinate, const Line<EO>& line) override {
    out_.write(coordinate, line);
  }

 private:
  StoredTensor<EI> lhs_;
  StoredTensor<EI> rhs_;
  StoredTensor<EO> out_;
};

/// A handle on a policy's `lhs` or `rhs`, which can only be read.
template <class EI, class EO = EI>
class TensorInput final : public VirtualTensorOperations<EI> {
 public:
  TensorInput(std::shared_ptr<MatmulArgs<EI, EO>> state, Ident operand)
      : state_(std::move(state)), operand_(operand) {
    if (state_ && operand != Ident::out) return;
    throw Error(ErrorCode::invalid_argument, "TensorInput: it takes a policy, and lhs or rhs");
  }

  [[nodiscard]] Line<EI> read(const Coordinate& coordinate) const override {
    return operand_ == Ident::lhs ? state_->read_lhs(coordinate) : state_->read_rhs(coordinate);
  }
  /// The window shares the policy too.
  [[nodiscard]] Window<EI> read_window(const Coordinate& start,
                                       const Coordinate& end) const override {
    const Window<EI> window = operand_ == Ident::lhs ? state_->read_window_lhs(start, end)
                                                     : state_->read_window_rhs(start, end);
    return {[state = state_, window](const Coordinate& each) { return window[each]; }, 0,
            window.len(), window.len()};
  }
  void write(const Coordinate& /*coordinate*/, const Line<EI>& /*line*/) const override {
    throw Error(ErrorCode::invalid_argument, "a TensorInput cannot be written");
  }
  [[nodiscard]] TensorLayout layout() const override { return state_->layout(operand_); }

 private:
  std::shared_ptr<MatmulArgs<EI, EO>> state_;
  Ident operand_;
};

/// A handle on a policy's `out`, which can only be written.
template <class EI, class EO = EI>
class TensorOutput final : public VirtualTensorOperations<EO> {
 public:
  explicit TensorOutput(std::shared_ptr<MatmulArgs<EI, EO>> state) : state_(std::move(state)) {
    if (!state_) throw Error(ErrorCode::invalid_argument, "TensorOutput: it takes a policy");
  }

  [[nodiscard]] Line<EO> read(const Coordinate& /*coordinate*/) const override { refuse_read(); }
  [[nodiscard]] Window<EO> read_window(const Coordinate& /*start*/,
                                       const Coordinate& /*end*/) const override {
    refuse_read();
  }
  void write(const Coordinate& coordinate, const Line<EO>& line) const override {
    state_->write_out(coordinate, line);
  }
  [[nodiscard]] TensorLayout layout() const override { return state_->layout(Ident::out); }

 private:
  [[noreturn]] static void refuse_read() {
    throw Error(ErrorCode::invalid_argument, "a TensorOutput cannot be read");
  }

  std::shared_ptr<MatmulArgs<EI, EO>> state_;
};

/// A product with its policy compiled in. It fixes the tensors' dtypes and layouts, and refers to
/// none of them. Copies are cheap, and several threads may call it at once.
class EINSMITH_EXPORT VirtualProduct {
 public:
  /// For the library's use; call `plan_product`.
  struct Operands {
    TensorLayout lhs, rhs, out;
    std::function<symbolic::Expression(const Coordinate&)> read_lhs, read_rhs;
    std::function<void(const Coordinate&, const symbolic::Expression&)> write_out;
    DType sum_type;
  };
  VirtualProduct(const Bindings& tensors, const Operands& operands);

  /// An output that overlaps an input gets what a separate one would.
  void operator()(const std::vector<TensorArg>& inputs,
                  const std::vector<TensorArg>& outputs) const {
    plan().run_all(arguments(inputs, outputs));
  }

  /// The two halves of a call: to look into the plan, or to submit both to a `Queue`.
  [[nodiscard]] const Plan& plan() const;
  [[nodiscard]] std::vector<Argument> arguments(const std::vector<TensorArg>& inputs,
                                                const std::vector<TensorArg>& outputs) const;

 private:
  struct State;
  detail::NeverEmptied<const State> state_;
};

/// Makes `Policy(Bindings(inputs, outputs), settings...)`, calls its `read_lhs`, `read_rhs` and
/// `write_out` once each, and compiles what they did. The tensors may be placeholders.
template <class Policy, class... Settings>
VirtualProduct plan_product(const std::vector<TensorArg>& inputs,
                            const std::vector<TensorArg>& outputs, Settings&&... settings) {
  using EI = typename Policy::Input;
  using EO = typename Policy::Output;
  const Bindings tensors(inputs, outputs);
  const auto state = std::make_shared<Policy>(tensors, std::forward<Settings>(settings)...);
  const TensorInput<EI, EO> lhs(state, Ident::lhs);
  const TensorInput<EI, EO> rhs(state, Ident::rhs);
  const TensorOutput<EI, EO> out(state);
  return {
      tensors,
      {lhs.layout(), rhs.layout(), out.layout(), [&](const Coordinate& at) { return lhs.read(at); },
       [&](const Coordinate& at) { return rhs.read(at); },
       [&](const Coordinate& at, const symbolic::Expression& sum) { out.write(at, sum); },
       dtype_of<EO>()}};
}

}  // namespace einsmith
