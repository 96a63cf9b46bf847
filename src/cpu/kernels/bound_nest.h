#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "cpu/kernels/nest.h"
#include "cpu/target.h"

namespace einsmith::cpu {

/// From the code cache. Nests that differ only in what a kernel learns at run time share one.
std::shared_ptr<const Kernel> find_kernel(Nest nest, const Target& target);

/// Fills in the `Level`s of a nest that runs on these loops, which have its micro-tile. `nesting`
/// lists those that repeat, from the innermost out.
void write_levels(const Nest& nest, std::span<const Loop> loops, std::span<const int> nesting,
                  std::span<std::int64_t> words);

inline constexpr std::size_t kWordsOfLevel = sizeof(Level) / sizeof(std::int64_t);

/// A nest that is ready to run: a kernel from the code cache, and this nest's counts and strides.
class BoundNest {
 public:
  BoundNest() = default;
  BoundNest(Nest nest, const Target& target);
  BoundNest(std::shared_ptr<const Kernel> kernel, std::vector<std::int64_t> levels)
      : levels_(std::move(levels)), kernel_(std::move(kernel)) {}

  /// Fills in `arguments.levels` and `arguments.output_lines`.
  void run(NestArguments& arguments) const { run(arguments, levels_); }

  /// The same with other levels, for a part of the nest.
  void run(NestArguments& arguments, const std::vector<std::int64_t>& levels) const {
    arguments.levels = levels.data();
    arguments.output_lines = output_lines_.data();
    kernel_->run(reinterpret_cast<const std::int64_t*>(&arguments));
  }

  [[nodiscard]] const Kernel* kernel() const { return kernel_.get(); }
  [[nodiscard]] const std::vector<std::int64_t>& levels() const { return levels_; }

 private:
  std::vector<std::int64_t> levels_;
  std::vector<std::int32_t> output_lines_;
  std::shared_ptr<const Kernel> kernel_;
};

}  // namespace einsmith::cpu
