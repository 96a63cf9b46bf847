// The handlers that a program may replace. They stand apart, so that no call of them is inlined.

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "netlib.h"

void xerbla_(const char* routine, const int* position, std::size_t length) {
  constexpr std::size_t kLongestName = 32;  // callers in C often give no length
  if (*position == 0) return;               // the reason is printed already
  einsmith::blas::xerbla({routine, strnlen(routine, std::min(length, kLongestName))}, *position);
}

void cblas_xerbla(int position, const char* routine, const char* format, ...) {
  if (position != 0) einsmith::blas::xerbla(routine, position);
  std::va_list arguments;
  va_start(arguments, format);
  std::vfprintf(stderr, format, arguments);
  va_end(arguments);
}
