#include <einsmith/dispatch.h>
#include <einsmith/operations.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <memory_resource>
#include <optional>
#include <string>
#include <vector>

#include "api/compile.h"
#include "api/key.h"
#include "core/dtype_traits.h"
#include "core/message.h"
#include "ops/labelled/descriptors.h"
#include "ops/labelled/program.h"
#include "ops/labelled/types.h"
#include "runtime/lru_cache.h"
#include "runtime/made_once.h"

namespace einsmith {
namespace labelled {
namespace {

runtime::LruCache<api::Executable>& cache() {
  static constexpr std::size_t kPlansKept = 256;
  return runtime::made_once([] { return runtime::LruCache<api::Executable>(kPlansKept); });
}

template <class Value>
std::string_view bytes_of(const Value* values, std::size_t count) {
  return {reinterpret_cast<const char*>(values), count * sizeof(Value)};
}

/// What the plan and its checks depend on, beside the tensors' layouts.
void add_to_key(const Operation& operation, const Variant& variant, api::Key& key) {
  const OperationOptions& options = operation.options;
  const auto pack = [](auto... values) { return std::array{static_cast<char>(values)...}; };
  const auto choices =
      pack(operation.kind, operation.inner, operation.outer, options.op_a, options.op_b,
           options.op_c, options.compute.has_value(), options.compute.value_or(ComputeDesc{}),
           variant.reads[kC], variant.scales[kA], variant.scales[kB], variant.scales[kC]);
  key.add(bytes_of(choices.data(), choices.size()));
  for (const int place : {kA, kB, kD}) {
    const OperandSpec* spec = operation.operands[place];
    if (spec != nullptr) key.add(bytes_of(spec->modes.data(), spec->modes.size()));
  }
}

/// The call would refuse them too, but by numbers that the caller does not know.
void check_devices(const Operation& operation) {
  api::CommonDevice common;
  for (const int place : {kA, kB, kC, kD}) {
    const OperandSpec* spec = operation.operands[place];
    if (spec != nullptr) common.add_output(spec->buf, operation.operand_name(place));
  }
}

/// The arguments of an operation's program. They need no heap memory.
class Arguments {
 public:
  Arguments(const Operation& operation, const Variant& variant) {
    tensors_.reserve(kMost);
    for (const int place : {kA, kB, kC}) {
      if (operation.operands[place] != nullptr) tensors_.push_back(checked_view(operation, place));
    }
    destination_ = checked_view(operation, kD);
    if (!api::is_on_cpu(*destination_) || !std::ranges::all_of(tensors_, api::is_on_cpu)) {
      check_devices(operation);
    }
    if (operation.operands[kC] != nullptr) {
      check_alike(operation, tensors_.back(), *destination_);
      if (!variant.reads[kC]) tensors_.pop_back();
    }
    for (const int place : {kA, kB, kC}) {
      if (variant.scales[place]) add_scalar(operation, place);
    }
  }

  [[nodiscard]] api::ProgramCall call() const {
    return api::ProgramCall(tensors_, {&destination_, 1});
  }

 private:
  static constexpr std::size_t kMost = 6;

  void add_scalar(const Operation& operation, int place) {
    const Scalar value = operation.scalars[place];
    const DType dtype = arithmetic_type(operation);
    if (value.imag() != 0 && !core::is_complex(dtype)) {
      core::fail(ErrorCode::dtype, operation.scalar_name(place), " has the imaginary part ",
                 value.imag(), ", but the arithmetic is in ", dtype);
    }
    // A complex number starts with its real part, so it serves as a real one too.
    void* const data = is_double(dtype) ? static_cast<void*>(&(doubles_[place] = value))
                                        : &(singles_[place] = std::complex<float>(value));
    tensors_.push_back(Tensor::borrow(data, dtype, {}));
  }

  alignas(Tensor) std::array<std::byte, kMost * sizeof(Tensor)> room_;
  std::pmr::monotonic_buffer_resource memory_{room_.data(), room_.size()};
  std::pmr::vector<Tensor> tensors_{&memory_};
  std::optional<Tensor> destination_;
  std::array<std::complex<float>, 3> singles_;
  std::array<std::complex<double>, 3> doubles_;
};

std::shared_ptr<const api::Executable> find_or_compile(const Operation& operation,
                                                       const Variant& variant,
                                                       const api::ProgramCall& call) {
  const api::Engine engine{.allows_tf32 = allows_tf32(operation)};
  api::Key key;
  add_to_key(operation, variant, key);
  key.add(call);
  key.add(engine);
  if (auto found = cache().find(key.bytes())) return found;
  check_modes(operation);
  check_types(operation);
  auto made = api::compile_program(program_of(operation, variant), call, std::nullopt, engine);
  cache().insert(std::string(key.bytes()), made);
  return made;
}

void run(const Operation& operation) {
  try {
    const Variant variant(operation);
    const Arguments arguments(operation, variant);
    const api::ProgramCall call = arguments.call();
    static_cast<void>(find_or_compile(operation, variant, call)->run(call));
  } catch (const QueueError& error) {
    // `named` would lose the kind, which a request's reply needs.
    throw QueueError(error.kind(), error.code(),
                     core::concat(operation.name(), ": ", error.what()));
  } catch (...) {
    api::named(operation.name(), [] { throw; });
  }
}

}  // namespace
}  // namespace labelled

using labelled::Kind;

void elementwise_trinary(const OperandSpec& a, const OperandSpec& b, const OperandSpec& c,
                         const OperandSpec& d, Scalar alpha, Scalar beta, Scalar gamma,
                         Operator op_ab, Operator op_abc, const OperationOptions& options) {
  labelled::run({Kind::trinary, {&a, &b, &c, &d}, {alpha, beta, gamma}, op_ab, op_abc, options});
}

void elementwise_binary(const OperandSpec& a, const OperandSpec& c, const OperandSpec& d,
                        Scalar alpha, Scalar gamma, Operator op_ac,
                        const OperationOptions& options) {
  labelled::run(
      {Kind::binary, {&a, nullptr, &c, &d}, {alpha, 1, gamma}, Operator::add, op_ac, options});
}

void permute(const OperandSpec& a, const OperandSpec& b, Scalar alpha,
             const OperationOptions& options) {
  labelled::run({Kind::permute,
                 {&a, nullptr, nullptr, &b},
                 {alpha, 1, 1},
                 Operator::add,
                 Operator::add,
                 options});
}

void reduce(const OperandSpec& a, const OperandSpec& c, const OperandSpec& d, Scalar alpha,
            Scalar beta, Operator op_reduce, const OperationOptions& options) {
  labelled::run(
      {Kind::reduce, {&a, nullptr, &c, &d}, {alpha, 1, beta}, op_reduce, Operator::add, options});
}

void contract(const OperandSpec& a, const OperandSpec& b, const OperandSpec& c,
              const OperandSpec& d, Scalar alpha, Scalar beta, const OperationOptions& options) {
  labelled::run(
      {Kind::contract, {&a, &b, &c, &d}, {alpha, 1, beta}, Operator::add, Operator::add, options});
}

}  // namespace einsmith
