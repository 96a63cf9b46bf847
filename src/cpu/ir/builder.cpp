#include "cpu/ir/builder.h"

namespace einsmith::cpu::ir {

Builder::Builder(int vector_bytes) {
  function_.vector_bytes = vector_bytes;
  function_.code.reserve(256);
  arguments_ = emit_scalar({.opcode = Opcode::arguments});
}

Scalar Builder::emit_scalar(Instruction instruction) {
  instruction.result = function_.scalars++;
  emit(instruction);
  return {instruction.result};
}

Vector Builder::emit_vector(Instruction instruction) {
  if (instruction.result < 0) instruction.result = function_.vectors++;
  emit(instruction);
  return {instruction.result};
}

Scalar Builder::set(std::int64_t value) {
  return emit_scalar({.opcode = Opcode::set, .immediate = value});
}

Scalar Builder::offset(Address address) {
  return emit_scalar({.opcode = Opcode::offset, .address = address});
}

Scalar Builder::load_word(Address address, int bytes) {
  return emit_scalar({.opcode = Opcode::load_word, .bytes = bytes, .address = address});
}

Scalar Builder::add_word(Scalar a, Address address) {
  return emit_scalar({.opcode = Opcode::add_word, .a = a.id, .address = address});
}

void Builder::advance(Scalar scalar, std::int64_t bytes) {
  if (bytes == 0) return;
  emit({.opcode = Opcode::offset, .result = scalar.id, .address = {scalar, {}, bytes}});
}

void Builder::advance(Scalar scalar, Address word) {
  emit({.opcode = Opcode::add_word, .result = scalar.id, .a = scalar.id, .address = word});
}

Vector Builder::load(Address address, int bytes) {
  return emit_vector({.opcode = Opcode::load, .bytes = bytes, .address = address});
}

Vector Builder::broadcast(Address address, int bytes) {
  return emit_vector({.opcode = Opcode::broadcast, .bytes = bytes, .address = address});
}

Vector Builder::insert(Vector a, Address address, int bytes, int position) {
  return emit_vector({.opcode = Opcode::insert,
                      .bytes = bytes,
                      .a = a.id,
                      .address = address,
                      .immediate = position});
}

void Builder::store(Address address, Vector a, int bytes) {
  emit({.opcode = Opcode::store, .bytes = bytes, .a = a.id, .address = address});
}

void Builder::store_part(Address address, Vector a, int bytes, int position) {
  emit({.opcode = Opcode::store_part,
        .bytes = bytes,
        .a = a.id,
        .address = address,
        .immediate = position});
}

void Builder::stream(Address address, Vector a) {
  emit({.opcode = Opcode::stream, .a = a.id, .address = address});
}

void Builder::prefetch(Address address, int level) {
  emit({.opcode = Opcode::prefetch, .address = address, .immediate = level});
}

Vector Builder::zero() { return emit_vector({.opcode = Opcode::zero}); }

Vector Builder::constant(std::span<const std::uint8_t> pattern) {
  const auto start = static_cast<std::int64_t>(function_.data.size());
  for (int n = 0; n < vector_bytes(); ++n) function_.data.push_back(pattern[n % pattern.size()]);
  return emit_vector({.opcode = Opcode::constant, .immediate = start});
}

void Builder::copy(Vector result, Vector a) {
  emit({.opcode = Opcode::copy, .result = result.id, .a = a.id});
}

Vector Builder::binary(Opcode opcode, DType type, Vector a, Vector b, Vector result) {
  return emit_vector({.opcode = opcode, .type = type, .result = result.id, .a = a.id, .b = b.id});
}

void Builder::multiply_add(DType type, Vector sum, Vector a, Vector b) {
  binary(Opcode::multiply_add, type, a, b, sum);
}

Vector Builder::shuffle(int lane_bytes, Vector a, Vector b, std::span<const std::uint8_t> lanes) {
  const auto start = static_cast<std::int64_t>(function_.data.size());
  function_.data.insert(function_.data.end(), lanes.begin(), lanes.end());
  return emit_vector(
      {.opcode = Opcode::shuffle, .bytes = lane_bytes, .a = a.id, .b = b.id, .immediate = start});
}

Vector Builder::convert(DType type, DType source, Vector a) {
  return emit_vector({.opcode = Opcode::convert, .type = type, .source = source, .a = a.id});
}

}  // namespace einsmith::cpu::ir
