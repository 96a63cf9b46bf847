/* Multiplies by a triangle and solves with it again, through the C interface. */

#include <einsmith/blas.h>
#include <stdio.h>

int main(void) {
  const double one = 1;
  const double a[] = {2, 1, 0, 4};
  double b[] = {1, 2, 3, 4};

  esblasHandle_t handle;
  esblasCreate(&handle);
  esblasDtrmm(handle, ESBLAS_SIDE_LEFT, ESBLAS_FILL_MODE_LOWER, ESBLAS_OP_N, ESBLAS_DIAG_NON_UNIT,
              2, 2, &one, a, 2, b, 2, b, 2);
  printf("%g %g %g %g\n", b[0], b[1], b[2], b[3]);
  esblasDtrsm(handle, ESBLAS_SIDE_LEFT, ESBLAS_FILL_MODE_LOWER, ESBLAS_OP_N, ESBLAS_DIAG_NON_UNIT,
              2, 2, &one, a, 2, b, 2);
  printf("%g %g %g %g\n", b[0], b[1], b[2], b[3]);
  if (esblasDgemv(handle, ESBLAS_OP_N, 2, 2, &one, a, 1, b, 1, &one, b + 2, 1) !=
      ESBLAS_STATUS_SUCCESS) {
    puts(esblasGetLastError());
  }
  return esblasDestroy(handle);
}
