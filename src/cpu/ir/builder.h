#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "cpu/ir/function.h"

namespace einsmith::cpu::ir {

/// Writes a `Function`. Each method is the `Opcode` of its name, unless it says otherwise.
class Builder {
 public:
  explicit Builder(int vector_bytes);

  [[nodiscard]] int vector_bytes() const { return function_.vector_bytes; }
  Function finish() && { return std::move(function_); }

  /// Where the kernel's argument number `n` lies.
  [[nodiscard]] Address argument(int n) const { return {arguments_, {}, std::int64_t{8} * n}; }

  Scalar set(std::int64_t value);
  Scalar offset(Address address);
  Scalar load_word(Address address, int bytes = 8);
  Scalar add_word(Scalar a, Address address);
  /// Adds to `scalar` in place.
  void advance(Scalar scalar, std::int64_t bytes);
  void advance(Scalar scalar, Address word);

  /// Runs `body` `counter` times, and uses the counter up.
  template <class Body>
  void loop(Scalar counter, Body&& body) {
    emit({.opcode = Opcode::loop, .a = counter.id});
    std::forward<Body>(body)();
    emit({.opcode = Opcode::end_loop, .a = counter.id});
  }

  template <class Body>
  void if_nonzero(Scalar condition, Body&& body) {
    emit({.opcode = Opcode::if_nonzero, .a = condition.id});
    std::forward<Body>(body)();
    emit({.opcode = Opcode::end_if});
  }

  Vector load(Address address, int bytes);
  Vector broadcast(Address address, int bytes);
  Vector insert(Vector a, Address address, int bytes, int position);
  void store(Address address, Vector a, int bytes);
  void store_part(Address address, Vector a, int bytes, int position);
  void stream(Address address, Vector a);
  void prefetch(Address address, int level);

  Vector zero();
  /// `pattern`, repeated to fill a vector.
  Vector constant(std::span<const std::uint8_t> pattern);
  void copy(Vector result, Vector a);
  /// `add`, `multiply` or a bit operation, into `result` if that is given.
  Vector binary(Opcode opcode, DType type, Vector a, Vector b, Vector result = {});
  void multiply_add(DType type, Vector sum, Vector a, Vector b);
  /// `lanes` has one entry for each lane of `lane_bytes`.
  Vector shuffle(int lane_bytes, Vector a, Vector b, std::span<const std::uint8_t> lanes);
  Vector convert(DType type, DType source, Vector a);

 private:
  void emit(const Instruction& instruction) { function_.code.push_back(instruction); }
  Scalar emit_scalar(Instruction instruction);
  Vector emit_vector(Instruction instruction);

  Function function_;
  Scalar arguments_;
};

}  // namespace einsmith::cpu::ir
