#include "cpu/targets/random_program.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "cpu/ir/builder.h"
#include "cpu/targets/harness.h"

namespace einsmith::testing {
namespace {

using ir::Opcode;

// The memory holds a table of small words, then bytes to work on, then the final values.
constexpr int kWords = 8;
constexpr int kWorkStart = 8 * kWords;
constexpr int kWorkBytes = 512;
constexpr int kMostDepth = 3;
constexpr int kMostDrift = 8 * 3 * 3 * 3;  // of a cursor that moves in the deepest loop
constexpr int kFinalsStart = kWorkStart + kWorkBytes + 2 * kMostDrift + 256;

/// The machine of the plain loops. Pointers count from the start of `memory`.
struct State {
  Bytes memory;
  std::map<int, std::int64_t> scalars;
  std::map<int, Bytes> vectors;

  std::uint8_t* at(const ir::Address& address) {
    return &memory.at(scalars.at(address.base.id) + address.offset +
                      (address.index.valid() ? scalars.at(address.index.id) : 0));
  }
};

using Action = std::function<void(State&)>;
using Actions = std::vector<Action>;

void perform(const Actions& actions, State& state) {
  for (const Action& action : actions) action(state);
}

/// Writes each statement twice: as IR, and as an action on a `State`.
class Generator {
 public:
  Generator(std::uint64_t seed, int vector_bytes)
      : random_(seed),
        size_(vector_bytes),
        b_(vector_bytes),
        start_(pointer_argument(b_, 0).base) {}

  RandomProgram run() && {
    cursors_.push_back(start_);
    for (int n = pick(24); n >= 0; --n) add_cursor();
    for (int n = pick(6); n >= 0; --n) add_small_number();
    for (int n = pick(48); n >= 0; --n) vectors_.push_back(load());
    statements(0, 40);
    int end = kFinalsStart;
    for (const ir::Vector vector : vectors_) {
      if (pick(4) != 0) store({start_, {}, std::exchange(end, end + size_)}, vector, size_, 0);
    }

    State state{.memory = random_bytes(random_, end), .scalars = {{start_.id, 0}}};
    for (int n = 0; n < kWords; ++n) set_lane<std::int64_t>(state.memory, n, pick(4));
    Bytes before = state.memory;
    perform(actions_, state);
    return {std::move(b_).finish(), std::move(before), std::move(state.memory)};
  }

 private:
  int pick(std::size_t count) { return testing::pick(random_, count); }

  /// Often the latest, so that some values are used once and die young.
  template <class Container>
  auto any_of(const Container& all) {
    return pick(4) == 0 ? all.back() : all[pick(all.size())];
  }

  ir::Address any_word() { return {start_, {}, 8 * pick(kWords)}; }

  ir::Address any_address() {
    return {any_of(cursors_), pick(3) == 0 ? any_of(small_numbers_) : ir::Scalar{},
            kWorkStart + pick(kWorkBytes)};
  }

  template <class Compute>
  ir::Scalar define(ir::Scalar scalar, Compute compute) {
    actions_.emplace_back([=](State& s) { s.scalars[scalar.id] = compute(s); });
    return scalar;
  }

  template <class Compute>
  ir::Vector define(ir::Vector vector, const Compute& compute) {
    actions_.emplace_back([=](State& s) { s.vectors[vector.id] = compute(s); });
    return vector;
  }

  ir::Scalar set(int value) {
    return define(b_.set(value), [=](State&) { return value; });
  }

  /// From 0 to 3.
  ir::Scalar small_number() {
    if (pick(2) == 0) return set(pick(4));
    const ir::Address from = any_word();
    return define(b_.load_word(from, 4 << pick(2)), [=](State& s) { return *s.at(from); });
  }

  void add_small_number() { small_numbers_.push_back(small_number()); }

  void add_cursor() {
    const ir::Address from = any_word();
    const int base = start_.id;
    const int step = pick(64);
    cursors_.push_back(pick(2) == 0
                           ? define(b_.offset({start_, {}, step}), [=](State&) { return step; })
                           : define(b_.add_word(start_, from),
                                    [=](State& s) { return s.scalars.at(base) + *s.at(from); }));
  }

  /// Only once for each cursor, which keeps it within the memory.
  void move_cursor() {
    const ir::Scalar cursor = any_of(cursors_);
    if (cursor.id == start_.id || std::ranges::count(moved_, cursor.id) > 0) return;
    moved_.push_back(cursor.id);
    if (const int step = pick(16); step < 8) {
      b_.advance(cursor, step);
      define(cursor, [=](State& s) { return s.scalars.at(cursor.id) + step; });
    } else {
      const ir::Address from = any_word();
      b_.advance(cursor, from);
      define(cursor, [=](State& s) { return s.scalars.at(cursor.id) + *s.at(from); });
    }
  }

  ir::Vector load() {
    const ir::Address from = any_address();
    const bool repeat = pick(3) == 0;
    const int bytes = repeat ? 1 << pick(5) : pick(2) == 0 ? size_ : 1 + pick(size_);
    return define(repeat ? b_.broadcast(from, bytes) : b_.load(from, bytes),
                  [=, size = size_](State& s) {
                    Bytes value(size);
                    for (int n = 0; n < (repeat ? size : bytes); ++n)
                      value[n] = s.at(from)[n % bytes];
                    return value;
                  });
  }

  void store(const ir::Address& to, ir::Vector a, int bytes, int position) {
    position == 0 ? b_.store(to, a, bytes) : b_.store_part(to, a, bytes, position);
    actions_.emplace_back(
        [=](State& s) { std::memcpy(s.at(to), &s.vectors.at(a.id)[position], bytes); });
  }

  ir::Vector insert(ir::Vector a) {
    const ir::Address from = any_address();
    const int bytes = std::min(size_, 1 << pick(6));
    const int position = bytes * pick(size_ / bytes);
    return define(b_.insert(a, from, bytes, position), [=](State& s) {
      Bytes value = s.vectors.at(a.id);
      std::memcpy(&value[position], s.at(from), bytes);
      return value;
    });
  }

  ir::Vector constant(const Bytes& value) {
    return define(b_.constant(value), [=](State&) { return value; });
  }

  ir::Vector compute(TypedOpcode what, ir::Vector x, ir::Vector y, ir::Vector z, ir::Vector into) {
    if (what.opcode == Opcode::multiply_add) z = into;
    return define(emit_arithmetic(b_, what, x, y, z, into), [=](State& s) {
      return plain_arithmetic(what.opcode, what.type, s.vectors.at(x.id), s.vectors.at(y.id),
                              s.vectors.at(z.id));
    });
  }

  ir::Vector binary(Opcode opcode, DType type, ir::Vector x, ir::Vector y, ir::Vector into = {}) {
    return compute({opcode, type}, x, y, x, into);
  }

  /// Clears the top bit of each exponent, as CPUs differ in which NaN they pass on.
  ir::Vector finite(ir::Vector a, ir::Vector into = {}) {
    Bytes mask(size_, 0xff);
    for (int n = 3; n < size_; n += 4) mask[n] = 0xbf;
    return binary(Opcode::bit_and, DType::i32, a, constant(mask), into);
  }

  /// Finite, and above 0.
  ir::Vector positive(ir::Vector a) {
    const ir::Vector small = binary(Opcode::bit_and, DType::i32, a, constant(Bytes(size_, 0x3f)));
    return binary(Opcode::bit_or, DType::i32, small, constant(Bytes(size_, 1)));
  }

  ir::Vector mask(DType type) {
    const ir::Vector x = any_of(vectors_);
    return binary(Opcode::greater, type, x, any_of(vectors_));
  }

  ir::Vector arithmetic(ir::Vector x) {
    const TypedOpcode what = kArithmetic[pick(kArithmetic.size())];
    const auto operand = [&] {
      return pick(3) == 0   ? load()
             : pick(5) == 0 ? constant(random_bytes(random_, size_))
                            : any_of(vectors_);
    };
    ir::Vector y = operand();
    ir::Vector z = what.opcode >= Opcode::product_plus ? operand() : x;
    const ir::Vector into =
        what.opcode == Opcode::multiply_add || pick(2) == 0 ? any_of(vectors_) : ir::Vector{};
    const bool only_chooses =
        what.opcode >= Opcode::bit_and && what.opcode <= Opcode::greater_equal;
    if (what.opcode == Opcode::select) {
      x = mask(what.type);
    } else if (!only_chooses && (what.type == DType::f32 || what.type == DType::f64)) {
      x = finite(x);
      y = what.opcode == Opcode::divide ? positive(y) : finite(y);
      z = finite(z);
      if (into.valid()) finite(into, into);
    }
    return compute(what, x, y, z, into);
  }

  ir::Vector unary(ir::Vector a) {
    const TypedOpcode what = kUnary[pick(kUnary.size())];
    const int immediate = pick(what.opcode == Opcode::round ? 3 : 8 * size_of(what.type));
    if (what.opcode <= Opcode::round) a = what.opcode == Opcode::sqrt ? positive(a) : finite(a);
    return define(emit_unary(b_, what, a, immediate), [=](State& s) {
      return plain_unary(what.opcode, what.type, s.vectors.at(a.id), immediate);
    });
  }

  ir::Vector spread() {
    const ir::Scalar number = any_of(small_numbers_);
    const DType type = pick(2) == 0 ? DType::i32 : DType::i64;
    return define(b_.spread(type, number), [=, size = size_](State& s) {
      Bytes value(size);
      for (int n = 0; n < size; n += size_of(type)) value[n] = s.scalars.at(number.id);
      return value;
    });
  }

  ir::Vector lookup(ir::Vector a) {
    const DType type = pick(2) == 0 ? DType::i32 : DType::i64;
    const int size = size_of(type);
    const Bytes table = random_bytes(random_, 32 * size);
    Bytes mask(size_);
    for (int n = 0; n < size_; n += size) mask[n] = 31;
    const ir::Vector indices = binary(Opcode::bit_and, type, a, constant(mask));
    return define(b_.lookup(type, table, indices), [=](State& s) {
      Bytes value = s.vectors.at(indices.id);
      for (std::size_t n = 0; n < value.size(); n += size)
        std::memcpy(&value[n], &table[value[n] * size], size);
      return value;
    });
  }

  /// They depend on each other at random, and write to no memory.
  void interleaved_pieces(int depth) {
    std::vector<int> starts;
    const bool stored = std::exchange(stores_, false);
    for (int piece = 2 + pick(4); piece > 0; --piece) {
      starts.push_back(b_.position());
      statements(depth + 1, 8);
    }
    stores_ = stored;
    b_.interleave(starts, 16 << pick(3));
  }

  void rare_block(int depth) {
    const ir::Vector condition = mask(DType::i64);
    Actions outer = std::exchange(actions_, {});
    const auto visible = std::tuple(vectors_, cursors_, small_numbers_);
    b_.if_any(condition, [&] { statements(depth + 1, 1 + pick(8)); });
    std::tie(vectors_, cursors_, small_numbers_) = visible;
    outer.emplace_back([=, inner = std::move(actions_)](State& s) {
      if (std::ranges::max(s.vectors.at(condition.id)) != 0) perform(inner, s);
    });
    actions_ = std::move(outer);
  }

  ir::Vector shuffle(ir::Vector x) {
    const ir::Vector y = any_of(vectors_);
    const int lane_bytes = 4 << pick(2);
    Bytes lanes(size_ / lane_bytes);
    const bool blend = pick(3) == 0;
    for (std::size_t n = 0; n < lanes.size(); ++n) {
      lanes[n] = (blend ? n : pick(lanes.size())) + pick(2) * lanes.size();
    }
    return define(b_.shuffle(lane_bytes, x, y, lanes), [=](State& s) {
      return plain_shuffle(lane_bytes, s.vectors.at(x.id), s.vectors.at(y.id), lanes);
    });
  }

  /// From a type for which no value is out of range, and with the unspecified bytes cleared.
  ir::Vector convert(ir::Vector a) {
    const DType source = kRealTypes[pick(kRealTypes.size() - 2)];
    const DType type = any_of(kRealTypes);
    const int lanes = size_ / std::max(size_of(type), size_of(source));
    const ir::Vector converted = define(b_.convert(type, source, a), [=](State& s) {
      Bytes value(s.vectors.at(a.id).size());
      for (int n = 0; n < lanes; ++n) {
        const std::uint8_t* element = &s.vectors.at(a.id)[n * size_of(source)];
        const auto result = plain_convert(type, source, Bytes(element, element + size_of(source)));
        std::ranges::copy(result.value_or(Bytes{}), &value[n * size_of(type)]);
      }
      return value;
    });
    Bytes mask(lanes * size_of(type), 0xff);
    mask.resize(size_);
    return binary(Opcode::bit_and, DType::i32, converted, constant(mask));
  }

  void block(int depth) {
    const bool is_loop = pick(3) != 0;
    const bool sure_to_run = pick(3) == 0;  // then what it assigns may be used after it
    const ir::Scalar control = sure_to_run ? set(1 + pick(3))
                               : is_loop   ? small_number()
                                           : any_of(small_numbers_);
    Actions outer = std::exchange(actions_, {});
    const auto visible = std::tuple(vectors_, cursors_, small_numbers_);
    const auto body = [&] { statements(depth + 1, 1 + pick(16)); };
    is_loop ? b_.loop(control, body) : b_.if_nonzero(control, body);
    if (!sure_to_run) std::tie(vectors_, cursors_, small_numbers_) = visible;
    outer.emplace_back([=, inner = std::move(actions_)](State& s) {
      const std::int64_t count = s.scalars.at(control.id);
      for (std::int64_t n = is_loop || count == 0 ? count : 1; n > 0; --n) perform(inner, s);
    });
    actions_ = std::move(outer);
  }

  void statement(int depth) {
    const ir::Vector a = any_of(vectors_);
    const int piece = 1 << pick(5);
    switch (pick(22)) {
      case 0:
        return pick(2) == 0 ? add_cursor() : add_small_number();
      case 1:
        return move_cursor();
      case 2:
        return vectors_.push_back(load());
      case 3:
        return vectors_.push_back(insert(a));
      case 4:
        return vectors_.push_back(shuffle(a));
      case 5:
        return vectors_.push_back(convert(a));
      case 6:
      case 7: {
        if (!stores_) return;
        const ir::Address to = any_address();
        if (pick(2) == 0) return store(to, a, 1 + pick(size_), 0);
        return store(to, a, piece, piece * pick(size_ / piece));
      }
      case 8: {
        const ir::Vector to = any_of(vectors_);
        b_.copy(to, a);
        define(to, [=](State& s) { return s.vectors.at(a.id); });
        return;
      }
      case 11:
        return vectors_.push_back(unary(a));
      case 12:
        return vectors_.push_back(pick(2) == 0 ? spread() : lookup(a));
      case 13:
        if (depth < kMostDepth)
          depth > 1 || pick(2) == 0 ? rare_block(depth) : interleaved_pieces(depth + 1);
        return;
      case 9:
      case 10:
        if (depth < kMostDepth) return block(depth);
        [[fallthrough]];
      default:
        return vectors_.push_back(arithmetic(a));
    }
  }

  void statements(int depth, int count) {
    for (int n = 0; n < count; ++n) statement(depth);
  }

  Random random_;
  int size_;
  ir::Builder b_;
  ir::Scalar start_;
  Actions actions_;  // of the innermost open block
  std::vector<ir::Vector> vectors_;
  std::vector<ir::Scalar> cursors_;
  std::vector<ir::Scalar> small_numbers_;
  std::vector<int> moved_;
  bool stores_ = true;
};

}  // namespace

RandomProgram random_program(std::uint64_t seed, int vector_bytes) {
  return Generator(seed, vector_bytes).run();
}

}  // namespace einsmith::testing
