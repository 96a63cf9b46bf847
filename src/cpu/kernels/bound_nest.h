#pragma once

#include <memory>
#include <vector>

#include "cpu/kernels/nest.h"
#include "cpu/target.h"

namespace einsmith::cpu {

/// A nest that is ready to run: a kernel from the code cache, and this nest's counts and strides.
class BoundNest {
 public:
  BoundNest() = default;
  BoundNest(Nest nest, const Target& target);

  /// Fills in `arguments.levels` and `arguments.output_lines`.
  void run(NestArguments& arguments) const {
    arguments.levels = levels_.data();
    arguments.output_lines = output_lines_.data();
    kernel_->run(reinterpret_cast<const std::int64_t*>(&arguments));
  }

  [[nodiscard]] const Kernel* kernel() const { return kernel_.get(); }

 private:
  std::vector<Level> levels_;
  std::vector<std::int32_t> output_lines_;
  std::shared_ptr<const Kernel> kernel_;
};

}  // namespace einsmith::cpu
