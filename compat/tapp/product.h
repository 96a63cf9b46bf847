#pragma once

#include <einsmith/program.h>
#include <einsmith/tensor.h>

#include <array>
#include <cstdint>
#include <vector>

#include "objects.h"

namespace einsmith::tapp {

struct Operand {
  Tensor layout;
  std::vector<std::int64_t> labels;
  bool is_conjugated = false;
};

class Product final : public Object {
 public:
  /// For A, B, C and D. Throws unless they agree.
  Product(std::array<Operand, 4> operands, bool needs_double);

  /// Throws, or else `run` will take these pointers.
  void check(const void* alpha, const void* beta, std::array<const void*, 4> data) const;
  void run(const void* alpha, const void* beta, std::array<const void*, 4> data) const;

 private:
  enum Terms : std::uint8_t { kProduct = 1, kAddend = 2 };

  [[nodiscard]] int terms_for(const void* alpha, const void* beta) const;
  [[nodiscard]] std::vector<Argument> arguments(int terms, const void* alpha, const void* beta,
                                                std::array<const void*, 4> data) const;

  std::array<Operand, 4> operands_;
  std::array<Program, 4> programs_;  // for each set of terms: one whose scalar is 0 is not read
};

}  // namespace einsmith::tapp
