#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/expression.h"

namespace einsmith::planner {

/// How a step sees one array.
struct Access {
  DType dtype = DType::f64;           // in memory
  std::vector<std::int64_t> strides;  // in elements, one for each loop; 0 where it does not vary
  /// For an input, from `dtype` to the step's compute type. For the output, the other way.
  core::Expression expression;
};

/// What a back end runs at once:
///
///     output[kept] = write(reduce over the other loops(combine(read(input 0), ...)))
///
/// Strides may have any sign, and inputs may overlap themselves and each other. The output
/// overlaps nothing, itself included, and its stride is 0 in reduced loops. Extents may be 0 or 1.
/// An empty reduction gives the reduction's identity and reads nothing, so a step with no input and
/// a reduced loop of extent 0 fills with zeros.
struct Step {
  std::vector<std::int64_t> extents;
  int kept = 0;                // the first `kept` loops are the output's
  std::vector<Access> inputs;  // two at most
  Access output;
  core::Expression combine;  // of the inputs' values; its dtype is the compute type
  core::Op reduction = core::Op::add;
};

/// A step with its code made. Threads may share it.
class CompiledStep {
 public:
  virtual ~CompiledStep() = default;

  /// Each pointer is to the element at index 0, and need not be aligned.
  virtual void run(const void* const* inputs, void* output) const = 0;

  /// The strategy and its blocks, in one line.
  [[nodiscard]] virtual std::string describe() const = 0;

  /// Shared memory that `run` allocates, beyond each thread's packing buffers.
  [[nodiscard]] virtual std::int64_t workspace_bytes() const = 0;
};

class CostModel {
 public:
  virtual ~CostModel() = default;

  /// An estimate, for comparing steps. It generates no code, and takes up to some 100 µs.
  [[nodiscard]] virtual double seconds(const Step& step) const = 0;
};

class Backend : public CostModel {
 public:
  [[nodiscard]] virtual std::unique_ptr<const CompiledStep> compile(const Step& step) const = 0;
};

}  // namespace einsmith::planner
