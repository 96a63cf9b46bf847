#include "checks.h"

#include <einsmith/error.h>
#include <einsmith/tree.h>

#include <new>
#include <stdexcept>

namespace mlc::detail {
namespace {

struct Refusal : std::runtime_error {
  Refusal(ErrorType code, const std::string& message) : std::runtime_error(message), type(code) {}

  ErrorType type;
};

ErrorType type_of(einsmith::TreeFault fault) {
  using einsmith::TreeFault;
  switch (fault) {
    case TreeFault::expected_left_bracket:
      return ErrorType::ParseExpectedLeftBracket;
    case TreeFault::expected_right_bracket:
      return ErrorType::ParseExpectedRightBracket;
    case TreeFault::expected_arrow:
      return ErrorType::ParseExpectedArrow;
    case TreeFault::expected_comma:
      return ErrorType::ParseExpectedComma;
    case TreeFault::expected_id:
      return ErrorType::ParseExpectedDimensionList;
    case TreeFault::trailing_text:
      return ErrorType::ParseUndefinedNode;
    case TreeFault::bad_result:
      return ErrorType::EinsumInvalidRoot;
  }
  return ErrorType::Undefined;
}

}  // namespace

void refuse(ErrorType type, const std::string& message) { throw Refusal(type, message); }

Error current_error() {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return {refusal.type, refusal.what()};
  } catch (const einsmith::TreeError& error) {
    return {type_of(error.fault()), error.what()};
  } catch (const einsmith::Error& error) {
    const bool is_shape = error.code() == einsmith::ErrorCode::shape;
    return {is_shape ? ErrorType::ExecuteWrongDimension : ErrorType::Undefined, error.what()};
  } catch (const std::bad_alloc&) {
    return {ErrorType::Undefined, "out of memory"};
  } catch (const std::exception& error) {
    return {ErrorType::Undefined, error.what()};
  }
}

std::string spell(const Shape& shape) {
  std::string text = "{";
  for (const uint64_t extent : shape) {
    text.append(text.size() > 1 ? ", " : "").append(std::to_string(extent));
  }
  return text + '}';
}

void check_count(Inputs inputs, std::size_t leaves) {
  if (inputs.size() != leaves) {
    refuse(inputs.size() < leaves ? ErrorType::EinsumNotEnoughInputTensors
                                  : ErrorType::EinsumTooManyInputTensors,
           "the number of inputs is " + std::to_string(inputs.size()) + ", but the tree takes " +
               std::to_string(leaves));
  }
  for (std::size_t n = 0; n < inputs.size(); ++n) {
    if (inputs[n] != nullptr) continue;
    refuse(ErrorType::EinsumNullPtrAsInputTensor,
           "input " + std::to_string(n) + " is a null pointer");
  }
}

void check_data(Inputs inputs, const Tensor& output) {
  for (std::size_t n = 0; n < inputs.size(); ++n) {
    if (inputs[n]->data != nullptr) continue;
    refuse(ErrorType::EinsumNullPtrAsInputTensor, "input " + std::to_string(n) + " has null data");
  }
  if (output.data == nullptr) {
    refuse(ErrorType::EinsumNullPtrAsInputTensor, "the output has null data");
  }
}

}  // namespace mlc::detail
