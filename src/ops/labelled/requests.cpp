#include <einsmith/requests.h>

#include <utility>

#include "api/replies.h"
#include "core/message.h"
#include "ops/labelled/types.h"

namespace einsmith {
namespace {

template <class... Operands>
ComputeDesc default_compute(const Operands&... operands) {
  return (labelled::is_double(operands.buf.dtype()) || ...) ? ComputeDesc::min_f64
                                                            : ComputeDesc::min_f32;
}

/// `names` has a letter for each operand.
template <class... Operands>
void check_devices(const TensorDispatch& request, const DispatchContext& context,
                   std::string_view names, const Operands&... operands) {
  if (((operands.buf.device() == context.device) && ...)) return;
  std::size_t next = 0;
  (api::check_device(operands.buf, core::concat(request.op_tag(), ": ", names.substr(next++, 1)),
                     context),
   ...);
}

}  // namespace

ElementwiseTrinaryRequest::ElementwiseTrinaryRequest(OperandSpec a, OperandSpec b, OperandSpec c,
                                                     OperandSpec d, Scalar alpha, Scalar beta,
                                                     Scalar gamma, Operator op_ab, Operator op_abc,
                                                     Reply reply)
    : TensorDispatch(std::move(reply)),
      a(std::move(a)),
      b(std::move(b)),
      c(std::move(c)),
      d(std::move(d)),
      alpha(alpha),
      beta(beta),
      gamma(gamma),
      op_ab(op_ab),
      op_abc(op_abc),
      compute(default_compute(this->a, this->b, this->c, this->d)) {}

std::string_view ElementwiseTrinaryRequest::dtype_tag() const { return api::tag_of(a.buf.dtype()); }

void ElementwiseTrinaryRequest::run(const DispatchContext& context) {
  check_devices(*this, context, "ABCD", a, b, c, d);
  elementwise_trinary(a, b, c, d, alpha, beta, gamma, op_ab, op_abc,
                      {op_a, op_b, op_c, compute, alignment});
}

ElementwiseBinaryRequest::ElementwiseBinaryRequest(OperandSpec a, OperandSpec c, OperandSpec d,
                                                   Scalar alpha, Scalar gamma, Operator op_ac,
                                                   Reply reply)
    : TensorDispatch(std::move(reply)),
      a(std::move(a)),
      c(std::move(c)),
      d(std::move(d)),
      alpha(alpha),
      gamma(gamma),
      op_ac(op_ac),
      compute(default_compute(this->a, this->c, this->d)) {}

std::string_view ElementwiseBinaryRequest::dtype_tag() const { return api::tag_of(a.buf.dtype()); }

void ElementwiseBinaryRequest::run(const DispatchContext& context) {
  check_devices(*this, context, "ACD", a, c, d);
  elementwise_binary(a, c, d, alpha, gamma, op_ac,
                     {.op_a = op_a, .op_c = op_c, .compute = compute, .alignment = alignment});
}

PermutationRequest::PermutationRequest(OperandSpec a, OperandSpec b, Scalar alpha, Reply reply)
    : TensorDispatch(std::move(reply)),
      a(std::move(a)),
      b(std::move(b)),
      alpha(alpha),
      compute(default_compute(this->a, this->b)) {}

std::string_view PermutationRequest::dtype_tag() const { return api::tag_of(a.buf.dtype()); }

void PermutationRequest::run(const DispatchContext& context) {
  check_devices(*this, context, "AB", a, b);
  permute(a, b, alpha, {.op_a = op_a, .compute = compute, .alignment = alignment});
}

ReductionRequest::ReductionRequest(OperandSpec a, OperandSpec c, Scalar alpha, Scalar beta,
                                   Operator op_reduce, Reply reply)
    : TensorDispatch(std::move(reply)),
      a(std::move(a)),
      c(std::move(c)),
      alpha(alpha),
      beta(beta),
      op_reduce(op_reduce),
      compute(default_compute(this->a, this->c)) {}

std::string_view ReductionRequest::dtype_tag() const { return api::tag_of(a.buf.dtype()); }

void ReductionRequest::run(const DispatchContext& context) {
  check_devices(*this, context, "AC", a, c);
  einsmith::reduce(a, c, alpha, beta, op_reduce,
                   {.op_a = op_a, .op_c = op_c, .compute = compute, .alignment = alignment});
}

ContractRequest::ContractRequest(OperandSpec a, OperandSpec b, OperandSpec c, Scalar alpha,
                                 Scalar beta, Reply reply)
    : TensorDispatch(std::move(reply)),
      a(std::move(a)),
      b(std::move(b)),
      c(std::move(c)),
      alpha(alpha),
      beta(beta),
      compute(default_compute(this->a, this->b, this->c)) {}

std::string_view ContractRequest::dtype_tag() const { return api::tag_of(a.buf.dtype()); }

void ContractRequest::run(const DispatchContext& context) {
  check_devices(*this, context, "ABC", a, b, c);
  contract(a, b, c, alpha, beta, {op_a, op_b, op_c, compute, alignment});
}

}  // namespace einsmith
