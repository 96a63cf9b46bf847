#include <cstddef>
#include <limits>
#include <utility>

#include "blas/kernels/emitter.h"
#include "blas/kernels/run.h"

namespace einsmith::blas {
namespace {

using RunArguments = VectorRun::Arguments;
using Kind = VectorRun::Kind;

constexpr int kUnrolled = RunLength::kUnrolled;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

class RunWriter {
 public:
  RunWriter(Emitter& emitter, const VectorRun& run)
      : e_(emitter),
        run_(run),
        x_(e_.word(offsetof(RunArguments, x))),
        y_(run.kind <= Kind::dot && run.kind != Kind::scale ? e_.word(offsetof(RunArguments, y))
                                                            : Scalar{}) {}

  void write() {
    begin();
    const auto advance = [&](int elements) {
      e_.advance(x_, elements * e_.element_bytes());
      if (y_.valid()) e_.advance(y_, elements * e_.element_bytes());
      if (finds()) e_.add(position_, e_.number(elements), position_);
    };
    if (run_.head > 0) {
      visit(0, run_.head, true);
      advance(run_.head);
      pass_turn();
    }
    e_.loop(e_.word(offsetof(RunArguments, length.bodies)), [&] {
      for (int n = 0; n < kUnrolled; ++n) visit(n, e_.lanes());
      advance(kUnrolled * e_.lanes());
    });
    e_.loop(e_.word(offsetof(RunArguments, length.vectors)), [&] {
      visit(0, e_.lanes());
      advance(e_.lanes());
      pass_turn();
    });
    if (run_.rest > 0) visit(0, run_.rest);
    if (finds()) return finish_search();
    if (sums()) finish_sum();
  }

 private:
  /// By a number, which may be infinite.
  [[nodiscard]] bool multiplies() const { return run_.kind > Kind::swap && run_.kind < Kind::dot; }
  [[nodiscard]] bool finds() const { return run_.kind >= Kind::find_largest; }
  [[nodiscard]] bool sums() const { return run_.kind >= Kind::dot && !finds(); }

  /// The sums' lanes form a ring, around which the elements are dealt. A head only turns that ring,
  /// and `finish_sum` adds opposite halves, which gives the same bits however it is turned.
  void pass_turn() {
    if (!sums()) return;
    for (auto* ring : {&first_, &second_}) {
      const Vector taken = e_.zero();
      e_.copy(taken, (*ring)[0]);
      for (int n = 1; n < kUnrolled; ++n) e_.copy((*ring)[n - 1], (*ring)[n]);
      e_.copy(ring->back(), taken);
      if (!e_.is_complex()) return;
    }
  }

  Vector absolute(Vector a) { return e_.apply(Opcode::bit_clear, sign_, a); }

  // What a kind does not use is left out as dead code.
  void begin() {
    sign_ = e_.number(-0.0);
    xx_ = e_.factor_at(e_.field(offsetof(RunArguments, xx)));
    xy_ = e_.factor_at(e_.field(offsetof(RunArguments, xy)));
    yx_ = e_.factor_at(e_.field(offsetof(RunArguments, yx)));
    yy_ = e_.broadcast_real(e_.field(offsetof(RunArguments, yy)));
    position_ = e_.numbers([&](int lane) { return static_cast<int>(lane / e_.parts()); });
    for (int n = 0; n < kUnrolled; ++n) {
      first_[n] = finds() ? e_.number(-kInfinity) : e_.zero();
      second_[n] = e_.zero();
    }
  }

  void visit(int n, int count, bool is_head = false) {
    const Address at_x = {x_, {}, n * e_.vector_bytes()};
    const Address at_y = {y_, {}, n * e_.vector_bytes()};
    const auto load = [&](Address address) {
      const Vector value = e_.load_elements(address, count);
      if (multiplies()) return e_.padded(value, count);
      if (!is_head || !sums()) return value;
      return e_.pick(value, value,
                     [&](int lane) { return (lane + count * e_.parts()) % e_.real_lanes(); });
    };
    const Vector x = load(at_x);
    const Vector y = y_.valid() ? load(at_y) : Vector{};
    switch (run_.kind) {
      case Kind::swap:
        e_.store_elements(at_x, y, count);
        return e_.store_elements(at_y, x, count);
      case Kind::scale:
        return e_.store_elements(at_x, e_.times(x, xx_), count);
      case Kind::add:
        return e_.store_elements(at_y, e_.plus_times(y, e_.conjugate_if(run_.conjugates_x, x), xx_),
                                 count);
      case Kind::rotate:
        e_.store_elements(at_x, e_.plus_times(e_.multiply(x, xx_.real), y, xy_), count);
        return e_.store_elements(at_y, e_.plus_times(e_.multiply(y, yy_), x, yx_), count);
      case Kind::dot:
        if (e_.is_complex()) e_.add_product(second_[n], x, e_.swap_parts(y));
        return e_.add_product(first_[n], x, y);
      case Kind::sum_absolute:
        return void(e_.add(first_[n], absolute(x), first_[n]));
      case Kind::sum_squares:
        return e_.add_product(first_[n], x, x);
      default:
        return search(n, count, x);
    }
  }

  /// `first_` has each lane's best, and `second_` the position of the body in which it was.
  void search(int n, int count, Vector x) {
    Vector size = absolute(x);
    if (e_.is_complex()) size = e_.add(size, e_.swap_parts(size));
    if (run_.kind == Kind::find_smallest) size = e_.apply(Opcode::bit_xor, size, sign_);
    if (count < e_.lanes()) {
      size = e_.add(
          size, e_.numbers([&](int lane) { return lane < count * e_.parts() ? 0.0 : -kInfinity; }));
    }
    e_.select(e_.apply(Opcode::greater, size, first_[n]), position_, second_[n], second_[n]);
    e_.apply(Opcode::max, size, first_[n], first_[n]);
  }

  void finish_search() {
    Vector best = first_[0];
    for (int n = 1; n < kUnrolled; ++n) best = e_.apply(Opcode::max, best, first_[n]);
    best = e_.reduce(Opcode::max, best);
    Vector place;
    for (int n = 0; n < kUnrolled; ++n) {
      const Vector own =
          e_.select(e_.apply(Opcode::equal, first_[n], best),
                    e_.add(second_[n], e_.number(n * e_.lanes())), e_.number(kInfinity));
      place = n == 0 ? own : e_.apply(Opcode::min, place, own);
    }
    const Address result = e_.field(offsetof(RunArguments, result));
    e_.store(result, best, e_.real_bytes());
    e_.store(result + e_.real_bytes(), e_.reduce(Opcode::min, place), e_.real_bytes());
  }

  void finish_sum() {
    const auto total = [&](const std::array<Vector, kUnrolled>& ring) {
      return e_.add(e_.add(ring[0], ring[2]), e_.add(ring[1], ring[3]));
    };
    Vector sum = total(first_);
    if (e_.is_complex()) sum = e_.join_dot(sum, total(second_), run_.conjugates_x);
    e_.store_elements(e_.field(offsetof(RunArguments, result)),
                      e_.reduce(Opcode::add, sum, e_.parts()), 1);
  }

  Emitter& e_;
  const VectorRun& run_;
  Scalar x_;
  Scalar y_;
  Factor xx_;
  Factor xy_;
  Factor yx_;
  Vector yy_;
  Vector sign_;  // loaded once, since loads bound these loops
  Vector position_;
  std::array<Vector, kUnrolled> first_;
  std::array<Vector, kUnrolled> second_;
};

}  // namespace

cpu::ir::Function VectorRun::emit() const {
  Emitter emitter(type);
  RunWriter(emitter, *this).write();
  return std::move(emitter).finish();
}

}  // namespace einsmith::blas
