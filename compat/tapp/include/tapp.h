/* TAPP, the standard C interface for tensor contractions, on einsmith. The names, values and
   argument lists are the standard's. docs/tapp.md says what is done where it leaves a choice. */

#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef int TAPP_error;
typedef int TAPP_datatype;
typedef int TAPP_prectype;
typedef int TAPP_element_op;
typedef int TAPP_key;

typedef intptr_t TAPP_handle;
typedef intptr_t TAPP_executor;
typedef intptr_t TAPP_status;
typedef intptr_t TAPP_tensor_info;
typedef intptr_t TAPP_tensor_product;
/* Any of those five. */
typedef intptr_t TAPP_attr;

/* A complex type's number is the size of one part. */
enum { TAPP_F32, TAPP_F64, TAPP_C32, TAPP_C64, TAPP_F16, TAPP_BF16 };
enum { TAPP_FLOAT, TAPP_DOUBLE, TAPP_SCOMPLEX, TAPP_DCOMPLEX };
enum {
  TAPP_DEFAULT_PREC = -1,
  TAPP_F32F32_ACCUM_F32 = 0,
  TAPP_F64F64_ACCUM_F64 = 1,
  TAPP_F16F16_ACCUM_F16 = 4,
  TAPP_F16F16_ACCUM_F32 = 5,
  TAPP_BF16BF16_ACCUM_F32 = 6
};
enum { TAPP_IDENTITY, TAPP_CONJUGATE };

/* As C: the same memory as D. */
#define TAPP_IN_PLACE NULL

bool TAPP_check_success(TAPP_error error);
/* Writes at most `room` characters, the final null among them, and returns how many came before
   that. With no room it returns the whole text's length. */
size_t TAPP_explain_error(TAPP_error error, size_t room, char* message);

TAPP_error TAPP_create_handle(TAPP_handle* handle);
TAPP_error TAPP_destroy_handle(TAPP_handle handle);
TAPP_error TAPP_create_executor(TAPP_executor* executor);
TAPP_error TAPP_destroy_executor(TAPP_executor executor);
TAPP_error TAPP_destroy_status(TAPP_status status);

TAPP_error TAPP_attr_set(TAPP_attr object, TAPP_key key, void* value);
TAPP_error TAPP_attr_get(TAPP_attr object, TAPP_key key, void** value);
TAPP_error TAPP_attr_clear(TAPP_attr object, TAPP_key key);

/* Strides count elements. */
TAPP_error TAPP_create_tensor_info(TAPP_tensor_info* info, TAPP_datatype type, int modes,
                                   const int64_t* extents, const int64_t* strides);
TAPP_error TAPP_destroy_tensor_info(TAPP_tensor_info info);
int TAPP_get_nmodes(TAPP_tensor_info info);
TAPP_error TAPP_set_nmodes(TAPP_tensor_info info, int modes);
void TAPP_get_extents(TAPP_tensor_info info, int64_t* extents);
TAPP_error TAPP_set_extents(TAPP_tensor_info info, const int64_t* extents);
void TAPP_get_strides(TAPP_tensor_info info, int64_t* strides);
TAPP_error TAPP_set_strides(TAPP_tensor_info info, const int64_t* strides);

/* D = op_d(alpha * sum(op_a(A) * op_b(B)) + beta * op_c(C)), over the labels that D lacks. */
TAPP_error TAPP_create_tensor_product(
    TAPP_tensor_product* plan, TAPP_handle handle, TAPP_element_op op_a, TAPP_tensor_info a,
    const int64_t* labels_a, TAPP_element_op op_b, TAPP_tensor_info b, const int64_t* labels_b,
    TAPP_element_op op_c, TAPP_tensor_info c, const int64_t* labels_c, TAPP_element_op op_d,
    TAPP_tensor_info d, const int64_t* labels_d, TAPP_prectype precision);
TAPP_error TAPP_destroy_tensor_product(TAPP_tensor_product plan);

/* The scalars have the type of D. */
TAPP_error TAPP_execute_product(TAPP_tensor_product plan, TAPP_executor executor,
                                TAPP_status* status, const void* alpha, const void* a,
                                const void* b, const void* beta, const void* c, void* d);
TAPP_error TAPP_execute_batched_product(TAPP_tensor_product plan, TAPP_executor executor,
                                        TAPP_status* status, int count, const void* alpha,
                                        const void** a, const void** b, const void* beta,
                                        const void** c, void** d);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
