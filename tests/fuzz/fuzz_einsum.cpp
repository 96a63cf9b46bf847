// Any text must be refused with an `Error`, or else be an einsum on operands that fit its labels.

#include <einsmith/tree.h>

#include <cstdint>
#include <string>
#include <vector>

#include "language/einsum_program.h"
#include "language/subscripts.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace einsmith;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  try {
    const language::Subscripts subscripts = language::parse_subscripts(text);
    if (subscripts.path && outline_tree(text).operands.size() != subscripts.lists.inputs.size())
      __builtin_trap();
    std::vector<Tensor> operands;
    for (const Sublist& labels : subscripts.lists.inputs) {
      Dims shape;
      for (const auto& label : labels) {
        const auto* number = std::get_if<std::int64_t>(&label);
        shape.push_back(number != nullptr ? *number % 4
                                          : static_cast<std::int64_t>(operands.size() % 2 + 1));
      }
      operands.push_back(Tensor::placeholder(shape, DType::f32));
    }
    language::einsum_program(subscripts, operands, {});
  } catch (const Error& error) {
    if (error.code() == ErrorCode::internal) throw;
  }
  return 0;
}
