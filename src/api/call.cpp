#include "api/call.h"

#include <algorithm>
#include <string>

#include "core/strides.h"

namespace einsmith::api {

Call::Call(std::span<const Tensor> inputs, const Tensor* destination)
    : operands(inputs), out(destination) {
  for (std::size_t n = 0; n < operands.size(); ++n) check_device(operands[n], "operand ", n);
  if (out == nullptr) return;
  check_device(*out, "out");
  out_overlaps =
      !lacks_memory(*out) && std::ranges::any_of(operands, [this](const Tensor& operand) {
        return !lacks_memory(operand) && core::may_overlap(operand, *out);
      });
}

void Call::check_memory() const {
  for (std::size_t n = 0; n < operands.size(); ++n) {
    if (lacks_memory(operands[n])) {
      core::fail(ErrorCode::invalid_argument, "operand ", n, " has no memory");
    }
  }
  if (out == nullptr) return;
  if (lacks_memory(*out)) core::fail(ErrorCode::invalid_argument, "out has no memory");
  if (out->read_only()) core::fail(ErrorCode::invalid_argument, "out is read-only");
}

}  // namespace einsmith::api
