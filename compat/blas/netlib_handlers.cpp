// The handlers that a program may replace. They stand apart, so that no call of them is inlined.

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "netlib.h"

namespace {

/// Position 0 is a failure whose reason is printed already. The caller did nothing wrong, and would
/// take the untouched output for the result.
void stop_after_failure(int position) {
  if (position == 0) std::exit(EXIT_FAILURE);
}

}  // namespace

void xerbla_(const char* routine, const int* position, std::size_t length) {
  constexpr std::size_t kLongestName = 32;  // callers in C often give no length
  stop_after_failure(*position);
  einsmith::blas::xerbla({routine, strnlen(routine, std::min(length, kLongestName))}, *position);
}

void cblas_xerbla(int position, const char* routine, const char* format, ...) {
  stop_after_failure(position);
  einsmith::blas::xerbla(routine, position);
  std::va_list arguments;
  va_start(arguments, format);
  std::vfprintf(stderr, format, arguments);
  va_end(arguments);
}
