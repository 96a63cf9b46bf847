#pragma once

// Inside the library a refusal is thrown, and each entry point turns it into its `Error`.

#include <MachineLearningCompiler/Tensor.h>

#include <exception>
#include <span>
#include <string>
#include <vector>

namespace mlc::detail {

using Shape = std::vector<uint64_t>;
using Inputs = std::span<const Tensor* const>;

[[noreturn]] void refuse(ErrorType type, const std::string& message);

/// The code and message for the exception that is being handled.
Error current_error();

template <class Body>
Error guarded(const Body& body) {
  try {
    body();
    return {ErrorType::None, "Success"};
  } catch (const std::exception&) {
    return current_error();
  }
}

/// Such as "{3, 4}".
std::string spell(const Shape& shape);

/// That there are `leaves` inputs, and that none is a null pointer.
void check_count(Inputs inputs, std::size_t leaves);

void check_data(Inputs inputs, const Tensor& output);

}  // namespace mlc::detail
