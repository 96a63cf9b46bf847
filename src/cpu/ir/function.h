#pragma once

#include <einsmith/dtype.h>

#include <cstdint>
#include <vector>

namespace einsmith::cpu::ir {

/// A virtual register for a 64-bit integer or pointer. It may be assigned many times.
struct Scalar {
  int id = -1;
  [[nodiscard]] bool valid() const { return id >= 0; }
};

/// A virtual register of `Function::vector_bytes` bytes. It may be assigned many times. It has no
/// type: each instruction says how it sees the bytes.
struct Vector {
  int id = -1;
  [[nodiscard]] bool valid() const { return id >= 0; }
};

/// `base + index + offset`, in bytes. The index is optional, and the offset may be of any size.
struct Address {
  Scalar base;
  Scalar index;
  std::int64_t offset = 0;

  Address operator+(std::int64_t bytes) const { return {base, index, offset + bytes}; }
};

/// In the comments, d, a, b and c are an instruction's `result` and operands. Any of them may be
/// the same register. No memory access needs alignment, but for `stream`, and none touches a byte
/// beyond those named.
enum class Opcode : std::uint8_t {
  // On scalars.
  arguments,  // d = the kernel's only parameter, a pointer; always the first instruction
  set,        // d = immediate
  offset,     // d = address, which also serves to copy and to add
  load_word,  // d = the signed integer of `bytes` (4 or 8) at address
  add_word,   // d = a + the 8-byte integer at address
  any,        // d = not 0 if any lane of the vector a, a mask, is set; else 0

  // Control. Blocks nest, and `end_loop` and `end_if` close the innermost.
  loop,        // runs its block a times, perhaps none, counting a down; the block leaves a alone
  end_loop,    // a is the loop's counter
  if_nonzero,  // runs its block if the scalar a is not 0, which is rare if `immediate` is 1
  end_if,

  // Between vectors and memory.
  load,        // d = `bytes` (1 to a vector's) at address, then zeros
  broadcast,   // d = `bytes` (1, 2, 4, 8 or 16) at address, repeated
  insert,      // d = a, with `bytes` (1, 2, 4, 8, 16 or 32) from address at byte `immediate`
  store,       // the first `bytes` (1 to a vector's) of a to address
  store_part,  // `bytes` (1, 2, 4, 8 or 16) of a, from byte `immediate`, to address
  stream,      // all of a to an address aligned to its size, past the caches; fenced on return
  prefetch,    // asks for address's line, into cache level `immediate` (1 or 2); never faults
  // For `insert` and `store_part`, `immediate` is a multiple of `bytes`.

  // On vectors.
  zero,      // d = 0
  constant,  // d = a vector's worth of `Function::data`, from byte `immediate`
  copy,      // d = a
  spread,    // d = the scalar a in every lane, as i32 or i64

  // Arithmetic, lane by lane: for i32 and i64, which wrap, and for f32 and f64, which round once.
  add,
  subtract,
  multiply,
  // d = d + a * b. It also takes the types of `Target::dot_instructions`. For bf16, each f32 lane
  // of d gains the product of its high halves and then that of its low ones, and subnormal numbers
  // may count as 0. For i16 and i8, each i32 lane gains the products of its parts, and never
  // saturates. u8 is the same, with a's bytes unsigned and b's signed.
  multiply_add,
  bit_and,
  bit_or,
  bit_xor,
  bit_clear,  // d = ~a & b
  // These two are not for i64, but for u32 too.
  max,  // d = a > b ? a : b, so b if either is NaN
  min,  // d = a < b ? a : b
  // a, by the unsigned count in each lane of b. From the width on, every bit is shifted out.
  shift_left_by,   // for i32 and i64
  shift_right_by,  // for u32 and u64, and for i32, which keeps its sign
  // These give a mask: each lane has all of its bits set, or none.
  equal,
  greater,
  // From here on, only for floats.
  not_equal,
  greater_equal,
  divide,
  product_plus,   // d = a * b + c
  product_minus,  // d = a * b - c
  minus_product,  // d = c - a * b
  select,         // d = b where the mask a is set, and else c; for any type

  // Of one operand, lane by lane.
  sqrt,
  round,        // to a whole float, by the `Rounding` in `immediate`
  shift_left,   // by `immediate` bits; for i32 and i64
  shift_right,  // for u32 and u64, and for i32, which keeps its sign
  // Element a of the table of `bytes` in `Function::data`, from byte `immediate`. Elements and
  // indices are both i32 or both i64. Every index must lie in the table.
  lookup,

  // Lanes of `bytes` (4 or 8) each. Lane n of d is lane `data[immediate + n]` of a followed by b;
  // where that byte is `kAnyLane`, it is unspecified.
  shuffle,
  // The first lanes of a, of type `source`, as `type`: as many as a vector holds of the wider of
  // the two. The rest of d is unspecified. Both are any real type, bool (a byte) included. Integers
  // wrap; any value but 0 is true, NaN too, and true is 1; floats go to integers towards 0, and
  // give an unspecified value out of range; all else rounds to nearest even. f16 converts only to
  // and from f32, and bf16 not at all.
  convert,
};

enum class Rounding : std::uint8_t { nearest_even, down, up };

inline constexpr std::uint8_t kAnyLane = 0xff;

struct Instruction {
  Opcode opcode = Opcode::zero;
  DType type = DType::f32;
  DType source = DType::f32;
  int bytes = 0;
  int result = -1;  // ids of scalars or of vectors, as the opcode says
  int a = -1;
  int b = -1;
  int c = -1;
  Address address;
  std::int64_t immediate = 0;
};

/// A kernel, to be called as `void(const std::int64_t* arguments)`. No register is read before it
/// is assigned.
struct Function {
  int vector_bytes = 0;  // 16, 32 or 64
  int scalars = 0;       // ids run from 0 up to these counts
  int vectors = 0;
  std::vector<Instruction> code;
  std::vector<std::uint8_t> data;
};

}  // namespace einsmith::cpu::ir
