#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "core/expression.h"
#include "cpu/target.h"

namespace einsmith::testing {

using Bytes = std::vector<std::byte>;

/// Both are included.
std::vector<core::Op> ops_between(core::Op first, core::Op last);

/// `op` on as many arguments of `dtype` as it takes, but for the condition of a `select`.
core::Expression expression_of(core::Op op, DType dtype);

/// A kernel that evaluates an expression along arrays, `width` vectors at a time.
class Elementwise {
 public:
  Elementwise(const cpu::Target& target, const core::Expression& expression, int width = 1);

  [[nodiscard]] const cpu::Kernel& kernel() const { return *kernel_; }

  /// There is an array for each argument, and all have the same number of elements.
  [[nodiscard]] Bytes run(std::vector<Bytes> arguments) const;

  template <class Result, class T, class... Others>
  [[nodiscard]] std::vector<Result> map(const std::vector<T>& first,
                                        const Others&... others) const {
    const auto bytes_of = [](const auto& array) {
      const auto bytes = std::as_bytes(std::span(array));
      return Bytes(bytes.begin(), bytes.end());
    };
    const Bytes bytes = run({bytes_of(first), bytes_of(others)...});
    std::vector<Result> results(first.size());
    std::memcpy(static_cast<void*>(results.data()), bytes.data(), bytes.size());
    return results;
  }

 private:
  std::vector<DType> types_;  // of the arguments, and then of the result
  int per_round_ = 0;
  std::shared_ptr<const cpu::Kernel> kernel_;
};

}  // namespace einsmith::testing
