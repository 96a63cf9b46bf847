#include "cpu/ir/builder.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "cpu/ir/interleave.h"
#include "cpu/ir/operands.h"

namespace einsmith::cpu::ir {

Builder::Builder(int vector_bytes) {
  function_.vector_bytes = vector_bytes;
  function_.code.reserve(256);
  arguments_ = emit_scalar({.opcode = Opcode::arguments});
}

Function Builder::finish() && {
  std::vector<int> reads(function_.vectors);
  const auto count_reads = [&](const Instruction& instruction, int change) {
    const auto ids = operands_of(instruction);
    for (const Role role : {kA, kB, kC}) {
      if (ids[role] >= 0 && bank_of(instruction.opcode, role) == kVectors)
        reads[ids[role]] += change;
    }
  };
  std::vector<Instruction>& code = function_.code;
  for (const Instruction& instruction : code) count_reads(instruction, 1);
  const auto is_unread = [&](const Instruction& instruction) {
    return instruction.result >= 0 && bank_of(instruction.opcode, kResult) == kVectors &&
           reads[instruction.result] == 0;
  };
  auto kept = code.rbegin();
  for (auto next = code.rbegin(); next != code.rend(); ++next) {
    if (is_unread(*next)) {
      count_reads(*next, -1);
    } else {
      *kept++ = *next;
    }
  }
  code.erase(code.begin(), kept.base());
  return std::move(function_);
}

std::int64_t Builder::share_data(std::span<const std::uint8_t> bytes) {
  std::vector<std::uint8_t>& data = function_.data;
  for (const std::int64_t start : shared_data_) {
    if (start + bytes.size() > data.size()) break;
    if (std::memcmp(&data[start], bytes.data(), bytes.size()) == 0) return start;
  }
  shared_data_.push_back(std::ssize(data));
  data.insert(data.end(), bytes.begin(), bytes.end());
  return shared_data_.back();
}

void Builder::interleave(std::span<const int> starts, int spare_registers) {
  ir::interleave(function_, starts, spare_registers);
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
  std::array<std::uint8_t, 64> bytes;
  const int period = std::min(vector_bytes(), static_cast<int>(pattern.size()));
  for (int n = 0; n < vector_bytes(); ++n) bytes[n] = n < period ? pattern[n] : bytes[n - period];
  const std::int64_t start = share_data(std::span(bytes).first(vector_bytes()));
  return emit_vector({.opcode = Opcode::constant, .immediate = start});
}

void Builder::copy(Vector result, Vector a) {
  emit({.opcode = Opcode::copy, .result = result.id, .a = a.id});
}

Vector Builder::spread(DType type, Scalar a) {
  return emit_vector({.opcode = Opcode::spread, .type = type, .a = a.id});
}

Vector Builder::ternary(Opcode opcode, DType type, Vector a, Vector b, Vector c, Vector result) {
  return emit_vector(
      {.opcode = opcode, .type = type, .result = result.id, .a = a.id, .b = b.id, .c = c.id});
}

Vector Builder::binary(Opcode opcode, DType type, Vector a, Vector b, Vector result) {
  return emit_vector({.opcode = opcode, .type = type, .result = result.id, .a = a.id, .b = b.id});
}

void Builder::multiply_add(DType type, Vector sum, Vector a, Vector b) {
  binary(Opcode::multiply_add, type, a, b, sum);
}

Vector Builder::sqrt(DType type, Vector a) {
  return emit_vector({.opcode = Opcode::sqrt, .type = type, .a = a.id});
}

Vector Builder::round(DType type, Vector a, Rounding rounding) {
  return emit_vector(
      {.opcode = Opcode::round, .type = type, .a = a.id, .immediate = static_cast<int>(rounding)});
}

Vector Builder::shift_left(DType type, Vector a, int bits) {
  return emit_vector({.opcode = Opcode::shift_left, .type = type, .a = a.id, .immediate = bits});
}

Vector Builder::shift_right(DType type, Vector a, int bits) {
  return emit_vector({.opcode = Opcode::shift_right, .type = type, .a = a.id, .immediate = bits});
}

Vector Builder::lookup(DType type, std::span<const std::uint8_t> table, Vector indices) {
  return emit_vector({.opcode = Opcode::lookup,
                      .type = type,
                      .bytes = static_cast<int>(table.size()),
                      .a = indices.id,
                      .immediate = share_data(table)});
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
