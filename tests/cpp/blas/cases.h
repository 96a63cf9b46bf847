#pragma once

// Random operands in BLAS's formats, and plain loops to check against. Elements are small whole
// numbers, so results are exact in any order of summing.

#include <einsmith/blas.h>
#include <einsmith/info.h>
#include <einsmith/threads.h>
#include <gtest/gtest.h>

#include <cstring>
#include <functional>
#include <limits>
#include <memory>
#include <random>
#include <vector>

#include "support/guarded_buffer.h"

namespace einsmith::blas::testing {

/// Whether kernels are interpreted, or the whole program is emulated.
bool runs_slowly();

using Complex = std::complex<double>;
using Types = ::testing::Types<float, double, std::complex<float>, std::complex<double>>;

/// A matrix as it is meant. A vector is one column.
struct Plain {
  Plain(Index height, Index width) : rows(height), columns(width), elements(height * width) {}

  Complex& operator()(Index i, Index j = 0) { return elements[i + j * rows]; }
  Complex operator()(Index i, Index j = 0) const { return elements[i + j * rows]; }
  [[nodiscard]] Plain with(Op op) const;

  Index rows;
  Index columns;
  std::vector<Complex> elements;
};

Plain operator*(const Plain& a, const Plain& b);
Plain operator*(Complex factor, Plain a);
Plain operator+(Plain a, const Plain& b);

/// Where element (i, j) lies, or -1 if it is not stored.
struct Format {
  Index size;
  Index ld;  // or the increment
  std::function<Index(Index i, Index j)> place;
};

/// What a routine must not read is NaN, and an unreadable page lies at one end.
class Memory {
 public:
  Memory(const Plain& values, Format format, int parts, int part_bytes, bool ends_at_guard);

  [[nodiscard]] Index ld() const { return format_.ld; }
  /// Sets what is stored to NaN: all of it, or only the diagonal's imaginary parts.
  void spoil();
  void spoil_imaginary_diagonal();
  [[nodiscard]] Plain values() const;
  /// Also checks that nothing else was written.
  [[nodiscard]] ::testing::AssertionResult holds(const Plain& wanted, double tolerance = 0) const;

 protected:
  [[nodiscard]] void* bytes() const { return buffer_->data(); }

 private:
  [[nodiscard]] Complex get(Index place) const;
  void set(Index place, Complex value);

  Index rows_;
  Index columns_;
  Format format_;
  int parts_;
  int part_bytes_;
  std::unique_ptr<einsmith::testing::GuardedBuffer> buffer_;
};

template <class T>
class Stored : public Memory {
 public:
  Stored(const Plain& values, Format format, bool ends_at_guard)
      : Memory(values, std::move(format), ComplexElement<T> ? 2 : 1, sizeof(Real<T>),
               ends_at_guard) {}
  [[nodiscard]] T* data() const { return static_cast<T*>(bytes()); }
};

/// One case's random choices.
class Draw {
 public:
  Draw(int seed, bool is_complex);

  Index below(Index count) { return static_cast<Index>(random_() % count); }
  bool coin() { return below(2) == 0; }
  /// Mostly small, and now and then up to `most`; less where kernels are interpreted.
  Index size(Index most);
  Complex scalar();
  Op op() { return static_cast<Op>(below(3)); }
  Plain matrix(Index rows, Index columns);
  /// Zero outside the band; and as its structure says. A triangle's diagonal is a power of two.
  Plain band(Index rows, Index columns, Index under, Index over);
  Plain square(Index order, Index width, Structure structure, Fill part);

  Format vector(Index size);
  Format dense(Index rows, Index columns);
  Format band_format(Index rows, Index columns, Index under, Index over);
  Format triangle(Storage storage, Index order, Index width, Structure structure, Fill part);

  Handle handle;
  Fill uplo;
  Side side;
  Diag diag;

 private:
  std::mt19937_64 random_;
  bool is_complex_;
};

template <class T>
class Cases : public ::testing::Test {
 protected:
  static constexpr bool kIsComplex = ComplexElement<T>;

  void TearDown() override { set_num_threads(threads_); }

  /// Runs `check` on seeded cases, with 1, 2, 3 and 64 threads in turn, until one fails.
  void for_each_case(int count, const std::function<void(Draw&)>& check) {
    if (runs_slowly()) count /= 4;
    for (int seed = 0; seed < count && !HasFailure(); ++seed) {
      SCOPED_TRACE("seed " + std::to_string(seed));
      set_num_threads(seed % 4 == 0 ? 64 : seed % 4);
      Draw draw(seed, kIsComplex);
      ends_at_guard_ = draw.below(4) != 0;
      check(draw);
    }
  }

  Stored<T> store(const Plain& values, Format format) const {
    return {values, std::move(format), ends_at_guard_};
  }
  Stored<T> dense(Draw& draw, const Plain& values) const {
    return store(values, draw.dense(values.rows, values.columns));
  }
  Stored<T> vector(Draw& draw, const Plain& values) const {
    return store(values, draw.vector(values.rows));
  }

  static T number(Complex value) {
    if constexpr (kIsComplex) {
      return T(value);
    } else {
      return static_cast<T>(value.real());
    }
  }

 private:
  int threads_ = get_num_threads();
  bool ends_at_guard_ = true;
};

inline Structure triangle_of(Diag diag) {
  return diag == Diag::unit ? Structure::unit_triangular : Structure::triangular;
}

}  // namespace einsmith::blas::testing
