#include "blas/checks.h"

#include "core/message.h"

namespace einsmith::blas {

void refuse_sizes(const char* what, Index size, const char* other, Index other_size) {
  core::fail(ErrorCode::shape, what, " is ", size, ", but ", other, " is ", other_size);
}

void refuse(const char* message) { core::fail(ErrorCode::invalid_argument, message); }

void refuse_null(const char* name) {
  core::fail(ErrorCode::invalid_argument, name, " is a null pointer");
}

void refuse_form(const char* name, const MatrixForm& form) {
  const std::string shape = core::concat(name, " is ", form.rows(), " by ", form.columns());
  if (form.rows() < 0 || form.columns() < 0) core::fail(ErrorCode::shape, shape);
  if (form.below < 0 || form.above < 0) {
    core::fail(ErrorCode::shape, name, " has ", form.below, " and ", form.above, " diagonals");
  }
  if (form.ld < least_ld(form)) {
    core::fail(ErrorCode::invalid_argument, shape, ", so its leading dimension must be at least ",
               least_ld(form), ", not ", form.ld);
  }
  core::fail(ErrorCode::shape, shape,
             form.structure == Structure::general ? " and general, so it cannot be packed"
                                                  : ", but must be square");
}

}  // namespace einsmith::blas
