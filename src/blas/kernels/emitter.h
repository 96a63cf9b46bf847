#pragma once

#include <einsmith/dtype.h>

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "cpu/ir/builder.h"

namespace einsmith::blas {

using cpu::ir::Address;
using cpu::ir::Opcode;
using cpu::ir::Scalar;
using cpu::ir::Vector;

/// A number in every lane, ready to multiply by. For a complex one, `imaginary` has the signs that
/// suit a vector whose parts are exchanged.
struct Factor {
  Vector real;
  Vector imaginary;
};

/// Writes kernel IR for vectors of one element type. Complex parts alternate, as in memory.
class Emitter : public cpu::ir::Builder {
 public:
  explicit Emitter(DType type);

  [[nodiscard]] DType real_type() const { return real_type_; }
  [[nodiscard]] bool is_complex() const { return element_bytes_ > real_bytes_; }
  [[nodiscard]] int parts() const { return element_bytes_ / real_bytes_; }
  [[nodiscard]] int real_bytes() const { return real_bytes_; }
  [[nodiscard]] int element_bytes() const { return element_bytes_; }
  [[nodiscard]] int lanes() const { return vector_bytes() / element_bytes_; }
  [[nodiscard]] int real_lanes() const { return vector_bytes() / real_bytes_; }

  /// The field of the kernel's arguments at this offset, and its value.
  [[nodiscard]] Address field(std::size_t offset) const { return argument(0) + offset; }
  Scalar word(std::size_t offset) { return load_word(field(offset)); }

  Vector load_elements(Address address, int count) { return load(address, count * element_bytes_); }
  void store_elements(Address address, Vector value, int count) {
    store(address, value, count * element_bytes_);
  }
  Vector broadcast_real(Address address) { return broadcast(address, real_bytes_); }
  /// Real lane n holds `value(n)`.
  Vector numbers(const std::function<double(int)>& value);
  Vector number(double value);

  Vector apply(Opcode opcode, Vector a, Vector b, Vector result = {}) {
    return binary(opcode, real_type_, a, b, result);
  }
  Vector add(Vector a, Vector b, Vector result = {}) { return apply(Opcode::add, a, b, result); }
  Vector multiply(Vector a, Vector b) { return apply(Opcode::multiply, a, b); }
  void add_product(Vector sum, Vector a, Vector b) { multiply_add(real_type_, sum, a, b); }
  /// c + a b and c - a b.
  Vector plus_product(Vector c, Vector a, Vector b, Vector result = {}) {
    return ternary(Opcode::product_plus, real_type_, a, b, c, result);
  }
  Vector minus_product(Vector c, Vector a, Vector b, Vector result = {}) {
    return ternary(Opcode::minus_product, real_type_, a, b, c, result);
  }
  Vector select(Vector mask, Vector chosen, Vector other, Vector result = {}) {
    return ternary(Opcode::select, real_type_, mask, chosen, other, result);
  }
  Vector absolute(Vector a) { return apply(Opcode::bit_clear, number(-0.0), a); }
  Vector negate(Vector a) { return apply(Opcode::bit_xor, a, number(-0.0)); }

  /// Real lane n is lane `source(n)` of a followed by b, or anything if that is negative.
  Vector pick(Vector a, Vector b, const std::function<int(int)>& source);
  Vector swap_parts(Vector a);
  /// All bits of the elements from `first` up to `end`.
  Vector mask_of(int first, int end);
  /// Fills the lanes from `count` on with quiet NaN. A partial load leaves zeros there, and 0 times
  /// an infinite factor would raise the invalid flag, where no element of the operation does.
  Vector padded(Vector a, int count);
  /// Zeros from `first` up to `end`, and quiet NaN elsewhere. Sums that start so cannot overflow in
  /// the other lanes.
  Vector zeros_in(int first, int end);
  /// Negates the real (0) or imaginary (1) parts.
  Vector negate_part(Vector a, int part);
  Vector conjugate_if(bool wanted, Vector a) {
    return wanted && is_complex() ? negate_part(a, 1) : a;
  }

  Factor factor_of(Vector repeated_element);
  Factor factor_at(Address address, bool conjugated = false);
  Vector times(Vector a, const Factor& factor);
  Vector plus_times(Vector c, Vector a, const Factor& factor);
  /// The product of x and s, from x times the real part of s and x times its imaginary part.
  Vector join(Vector by_real, Vector by_imaginary, bool conjugates_x, bool conjugates_s);
  /// The products of x and y, from x times y and x times y with its parts exchanged.
  Vector join_dot(Vector straight, Vector crossed, bool conjugates_x);

  /// Combines the real lanes that are a multiple of `period` apart, and leaves the result in each.
  Vector reduce(Opcode opcode, Vector a, int period = 1);
  /// Element n is the sum of the elements of `vectors[n]`. There are at most `lanes()`.
  Vector sum_each(std::vector<Vector> vectors);

  /// Lane l of result n is item n at `sources(l)`, for `count` lanes and `items` adjacent items of
  /// `item_bytes`, which fill 16 bytes at most. It asks for each source once, in order.
  std::vector<Vector> load_transposed(int item_bytes, int count, int items,
                                      const std::function<Address(int)>& sources);
  /// Transposes the squares that blocks of 16 bytes form, with one vector for each row.
  std::vector<Vector> transpose_blocks(std::vector<Vector> rows);

 private:
  DType real_type_;
  int real_bytes_;
  int element_bytes_;
};

/// Addresses a few columns at a stride that is known only at run time, with few registers.
class Columns {
 public:
  Columns(Emitter& emitter, Scalar first, Address stride, int count);
  /// At a stride that is known now.
  Columns(Emitter& emitter, Scalar first, std::int64_t stride);

  [[nodiscard]] Address operator[](int column) const;

  /// By a constant, or by the word at an address.
  template <class Distance>
  void advance(Distance distance) {
    for (const Scalar base : bases_) emitter_.advance(base, distance);
  }

 private:
  static constexpr int kPerBase = 4;

  Emitter& emitter_;
  std::vector<Scalar> bases_;
  std::vector<Scalar> multiples_;  // of the stride, from 0
  std::int64_t known_stride_ = 0;
};

}  // namespace einsmith::blas
