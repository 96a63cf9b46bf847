#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "cpu/ir/function.h"

namespace einsmith::cpu::ir {

/// Writes a `Function`. Each method is the `Opcode` of its name, unless it says otherwise.
class Builder {
 public:
  explicit Builder(int vector_bytes);

  [[nodiscard]] int vector_bytes() const { return function_.vector_bytes; }
  /// Leaves out the loads and computations of vectors that nothing reads.
  Function finish() &&;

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

  /// Runs `body` if any lane of `mask` is set, which is taken to be rare.
  template <class Body>
  void if_any(Vector mask, Body&& body) {
    const Scalar any = emit_scalar({.opcode = Opcode::any, .a = mask.id});
    emit({.opcode = Opcode::if_nonzero, .a = any.id, .immediate = 1});
    std::forward<Body>(body)();
    emit({.opcode = Opcode::end_if});
  }

  /// How many instructions there are so far.
  [[nodiscard]] int position() const { return static_cast<int>(function_.code.size()); }

  /// Lets the last pieces of code, which begin at the positions `starts`, take turns instruction by
  /// instruction: a CPU does not look far enough ahead to overlap long chains by itself. As many go
  /// side by side as fit in the spare vector registers. A piece may use any register of an earlier
  /// one, but it must not matter in which order two pieces access memory.
  void interleave(std::span<const int> starts, int spare_registers);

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
  Vector spread(DType type, Scalar a);
  /// Arithmetic, into `result` if that is given.
  Vector binary(Opcode opcode, DType type, Vector a, Vector b, Vector result = {});
  Vector ternary(Opcode opcode, DType type, Vector a, Vector b, Vector c, Vector result = {});
  void multiply_add(DType type, Vector sum, Vector a, Vector b);
  Vector sqrt(DType type, Vector a);
  Vector round(DType type, Vector a, Rounding rounding);
  Vector shift_left(DType type, Vector a, int bits);
  Vector shift_right(DType type, Vector a, int bits);
  Vector lookup(DType type, std::span<const std::uint8_t> table, Vector indices);
  /// `lanes` has one entry for each lane of `lane_bytes`.
  Vector shuffle(int lane_bytes, Vector a, Vector b, std::span<const std::uint8_t> lanes);
  Vector convert(DType type, DType source, Vector a);

 private:
  void emit(const Instruction& instruction) { function_.code.push_back(instruction); }
  Scalar emit_scalar(Instruction instruction);
  Vector emit_vector(Instruction instruction);
  /// Where `bytes` lie in the function's data, which holds them only once.
  std::int64_t share_data(std::span<const std::uint8_t> bytes);

  Function function_;
  Scalar arguments_;
  std::vector<std::int64_t> shared_data_;  // where each piece starts
};

}  // namespace einsmith::cpu::ir
