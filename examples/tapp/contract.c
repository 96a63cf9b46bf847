/* D[i,k] = 2 * sum over j of A[i,j] * B[j,k], plus what D held. */

#include <stdio.h>
#include <tapp.h>

int main(void) {
  const double a[] = {1, 2, 3, 4};
  const double b[] = {5, 6, 7, 8};
  double d[] = {1, 1, 1, 1};
  const double alpha = 2;
  const double beta = 1;
  const int64_t ij[] = {'i', 'j'};
  const int64_t jk[] = {'j', 'k'};
  const int64_t ik[] = {'i', 'k'};

  TAPP_tensor_info matrix = 0;
  TAPP_tensor_product plan = 0;
  TAPP_create_tensor_info(&matrix, TAPP_F64, 2, (int64_t[]){2, 2}, (int64_t[]){2, 1});
  TAPP_error error = TAPP_create_tensor_product(&plan, 0, TAPP_IDENTITY, matrix, ij, TAPP_IDENTITY,
                                                matrix, jk, TAPP_IDENTITY, matrix, ik,
                                                TAPP_IDENTITY, matrix, ik, TAPP_DEFAULT_PREC);
  if (TAPP_check_success(error)) {
    error = TAPP_execute_product(plan, 0, NULL, &alpha, a, b, &beta, TAPP_IN_PLACE, d);
  }
  char message[200];
  TAPP_explain_error(error, sizeof message, message);
  printf("%s: %g %g %g %g\n", message, d[0], d[1], d[2], d[3]);
  TAPP_destroy_tensor_product(plan);
  TAPP_destroy_tensor_info(matrix);
  return error;
}
