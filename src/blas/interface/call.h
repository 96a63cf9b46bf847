#pragma once

#include <einsmith/blas/routines.h>

#include <functional>

#include "blas/checks.h"
#include "blas/numbers.h"

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a template
#define EINSMITH_FOR_TYPE(name, T) template decltype(name<T>) name<T>;
// NOLINTEND(bugprone-macro-parentheses)
#define EINSMITH_FOR_REAL(name) EINSMITH_FOR_TYPE(name, float) EINSMITH_FOR_TYPE(name, double)
#define EINSMITH_FOR_COMPLEX(name) \
  EINSMITH_FOR_TYPE(name, std::complex<float>) EINSMITH_FOR_TYPE(name, std::complex<double>)
#define EINSMITH_FOR_ALL(name) EINSMITH_FOR_REAL(name) EINSMITH_FOR_COMPLEX(name)

namespace einsmith::blas {

[[gnu::noinline]] void post(Queue& stream, std::function<void()> work);
[[gnu::noinline]] void wait_for(Queue& stream);

template <class Work>
[[gnu::noinline]] void post_copy(Queue& stream, const Work& work) {
  post(stream, work);
}

// Routines are flattened, since views that are copied from call to call take longer than a small
// one.
template <class Work>
void launch(const Handle& handle, const Work& work) {
  if (handle.only_checks) return;
  handle.stream == nullptr ? work() : post_copy(*handle.stream, work);
}

/// Runs `work` here, after all that the stream holds.
template <class Work>
auto await(const Handle& handle, const Work& work) {
  if (handle.only_checks) return decltype(work())();
  if (handle.stream != nullptr) wait_for(*handle.stream);
  return work();
}

/// With a negative increment, BLAS is given the last element.
template <class T>
VectorView<T> vector_at(T* x, Index n, Index inc) {
  if (n <= 0) return {};
  return {inc < 0 && x != nullptr ? x - (n - 1) * inc : x, n, inc};
}

inline Structure triangle(Diag diag) {
  return diag == Diag::unit ? Structure::unit_triangular : Structure::triangular;
}

/// An operation from the right is one from the left on the transposes.
template <class T>
MatrixView<T> facing(Side side, const MatrixView<T>& view) {
  return view.with(side == Side::left ? Op::none : Op::transpose);
}

/// Checks a routine's arguments in their order, which gives a bad one its position.
class RoutineCall {
 public:
  RoutineCall(const char* routine, const Handle& handle) : routine_(routine), handle_(handle) {}

  RoutineCall& skip(int count = 1) {
    position_ += count;
    return *this;
  }

  RoutineCall& option(Op op) { return choice("op", static_cast<int>(op), 3); }
  RoutineCall& option(Fill uplo) { return choice("uplo", static_cast<int>(uplo), 2); }
  RoutineCall& option(Diag diag) { return choice("diag", static_cast<int>(diag), 2); }
  RoutineCall& option(Side side) { return choice("side", static_cast<int>(side), 2); }

  RoutineCall& at_least(const char* name, Index value, Index least) {
    if (value < least) refuse_small(routine_, position_ + 1, name, value, least);
    return skip();
  }
  RoutineCall& size(const char* name, Index value) { return at_least(name, value, 0); }

  template <class T>
  VectorView<T> vector(const char* inc_name, T* x, Index n, Index inc) {
    skip(2);
    if (inc == 0) refuse_value(inc_name, inc, "other than 0");
    return vector_at(x, n, inc);
  }

  template <class T>
  MatrixView<T> dense(const char* ld_name, T* a, Index rows, Index columns, Index ld) {
    return checked(ld_name, dense_view(a, rows, columns, ld, handle_.layout));
  }
  /// op(A), which has these rows and columns.
  template <class T>
  MatrixView<T> factor(const char* ld_name, Op op, T* a, Index rows, Index columns, Index ld) {
    if (op != Op::none) std::swap(rows, columns);
    return dense(ld_name, a, rows, columns, ld).with(op);
  }
  template <class T>
  MatrixView<T> square(T* a, Index n, Index ld, Structure kind, Fill uplo) {
    return dense("lda", a, n, n, ld).as(kind, uplo);
  }
  template <class T>
  MatrixView<T> band(T* a, Index rows, Index columns, Index below, Index above, Index ld) {
    return checked("lda", band_view(a, rows, columns, below, above, ld, handle_.layout));
  }
  template <class T>
  MatrixView<T> half_band(T* a, Index n, Index k, Index ld, Structure kind, Fill uplo) {
    const bool is_upper = uplo == Fill::upper;
    return band(a, n, n, is_upper ? 0 : k, is_upper ? k : 0, ld).as(kind, uplo);
  }
  template <class T>
  MatrixView<T> packed(T* a, Index n, Structure kind, Fill uplo) {
    skip();
    return packed_view(a, n, kind, uplo, handle_.layout);
  }
  /// The arguments that `trmm` and `trsm` begin with.
  template <class T>
  MatrixView<T> triangle_of_side(Side side, Fill uplo, Op op, Diag diag, Index m, Index n, T* a,
                                 Index ld) {
    option(side).option(uplo).option(op).option(diag).size("m", m).size("n", n).skip();
    return facing(side, square(a, side == Side::left ? m : n, ld, triangle(diag), uplo).with(op));
  }

  template <class T>
  void same_if_shared(const char* name, const MatrixView<const T>& input,
                      const MatrixView<T>& output) const {
    if (input.data != output.data || is_empty(output)) return;
    if (input.ld != output.ld || input.is_transposed != output.is_transposed) {
      refuse_shared(routine_, position_, name, input, output);
    }
  }

  /// Of the argument that was checked last.
  [[noreturn]] void refuse_value(const char* name, Index value, const char* wanted) const {
    refuse_argument(routine_, position_, name, value, wanted);
  }

  [[nodiscard]] bool runs_at_once() const {
    return handle_.stream == nullptr && !handle_.only_checks;
  }
  template <class Work>
  void launch(const Work& work) const {
    blas::launch(handle_, work);
  }
  /// The commonest operation, without the copies that a closure takes.
  template <class T, class Right, class Output>
  void multiply(T alpha, const MatrixView<const T>& a, const Right& b, T beta,
                const Output& c) const {
    if (runs_at_once()) return Views<T>::multiply(alpha, a, b, beta, c);
    launch([=] { Views<T>::multiply(alpha, a, b, beta, c); });
  }
  /// Likewise, since LAPACK's recursive factorisations make many solves of order 1 and 2.
  template <class T>
  void solve(T alpha, const MatrixView<const T>& a, const MatrixView<T>& b) const {
    if (runs_at_once()) return Views<T>::solve(alpha, a, b);
    launch([=] { Views<T>::solve(alpha, a, b); });
  }

 private:
  // A flattened routine would otherwise get its own copy of each message's code.
  [[noreturn, gnu::noinline]] static void refuse_argument(const char* routine, int position,
                                                          const char* name, Index value,
                                                          const char* wanted);
  [[noreturn, gnu::noinline]] static void refuse_small(const char* routine, int position,
                                                       const char* name, Index value, Index least);
  [[noreturn, gnu::noinline]] static void refuse_shared(const char* routine, int position,
                                                        const char* name, const MatrixForm& input,
                                                        const MatrixForm& output);

  RoutineCall& choice(const char* name, int value, int count) {
    skip();
    if (value < 0 || value >= count) refuse_value(name, value, count == 2 ? "0 or 1" : "0, 1 or 2");
    return *this;
  }

  template <class T>
  MatrixView<T> checked(const char* ld_name, const MatrixView<T>& view) {
    skip().at_least(ld_name, view.ld, std::max<Index>(least_ld(view), 1));
    return view.with(Op::none);
  }

  const char* routine_;
  const Handle& handle_;
  int position_ = 0;
};

}  // namespace einsmith::blas
