#include "netlib.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <string_view>

extern "C" {
// Netlib's handlers reorder the positions of a row-major call if the first of these is set.
EINSMITH_EXPORT int RowMajorStrg = 0;
EINSMITH_EXPORT int CBLAS_CallFromC = 0;
}

namespace einsmith::blas {
namespace {

/// BLAS has no way to report any other failure, such as a bad EINSMITH_TARGET, so that is printed,
/// and gives 0.
int position_of_current_exception(const char* routine) {
  try {
    throw;
  } catch (const ArgumentError& error) {
    return error.position();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "einsmith: %s failed: %s\n", routine, error.what());
    return 0;
  }
}

}  // namespace

void report_to_fortran(const char* routine) {
  constexpr std::size_t kPaddedLength =
      6;  // as in netlib, where only "DGEMMTR" and its kin have more
  std::array<char, kPaddedLength + 2> name = {};
  const std::string_view own = std::string_view(routine).substr(0, name.size() - 1);
  std::fill_n(name.begin(), kPaddedLength, ' ');
  std::ranges::transform(own, name.begin(), [](char c) { return c >= 'a' ? c - 'a' + 'A' : c; });
  const int position = position_of_current_exception(routine);
  xerbla_(name.data(), &position, std::max(own.size(), kPaddedLength));
}

void report_to_cblas(const char* routine) {
  const int position = position_of_current_exception(routine);
  refuse_in_cblas(routine, position == 0 ? 0 : position + 1);  // the layout comes first
}

void refuse_in_cblas(const char* routine, int position) {
  RowMajorStrg = 0;  // the position is the caller's own already
  cblas_xerbla(position, routine, "");
}

double dot_in_double(const Handle& handle, Index n, const float* x, Index incx, const float* y,
                     Index incy) {
  constexpr Index kPiece = 256;
  std::array<double, kPiece> wide_x;
  std::array<double, kPiece> wide_y;
  const auto at = [n](const float* vector, Index inc, Index i) {
    return vector[(inc < 0 ? i - (n - 1) : i) * inc];
  };
  double sum = 0;
  for (Index first = 0; first < n; first += kPiece) {
    const Index count = std::min(kPiece, n - first);
    for (Index i = 0; i < count; ++i) {
      wide_x[i] = at(x, incx, first + i);
      wide_y[i] = at(y, incy, first + i);
    }
    sum += ddot(handle, count, wide_x.data(), 1, wide_y.data(), 1);
  }
  return sum;
}

float dot_with_bias(const Handle& handle, Index n, float bias, const float* x, Index incx,
                    const float* y, Index incy) {
  return static_cast<float>(bias + dot_in_double(handle, n, x, incx, y, incy));
}

}  // namespace einsmith::blas
