#pragma once

#include <einsmith/blas/views.h>

namespace einsmith::blas {

[[noreturn]] void refuse_sizes(const char* what, Index size, const char* other, Index other_size);
[[noreturn]] void refuse(const char* message);
[[noreturn]] void refuse_form(const char* name, const MatrixForm& form);
[[noreturn]] void refuse_null(const char* name);

inline void require(bool holds, const char* message) {
  if (!holds) refuse(message);
}

inline void require_equal(const char* what, Index size, const char* other, Index other_size) {
  if (size != other_size) refuse_sizes(what, size, other, other_size);
}

inline bool is_triangular(const MatrixForm& form) {
  return form.structure >= Structure::triangular;
}

inline bool is_empty(const MatrixForm& form) {
  return form.stored_rows == 0 || form.stored_columns == 0;
}

inline Index least_ld(const MatrixForm& form) {
  if (form.storage == Storage::packed) return 0;
  return form.storage == Storage::band ? form.below + form.above + 1 : form.stored_rows;
}

inline void check_form(const char* name, const MatrixForm& form) {
  const bool is_square = form.stored_rows == form.stored_columns;
  if ((form.stored_rows | form.stored_columns | form.below | form.above) < 0 ||
      form.ld < least_ld(form) ||
      (form.structure == Structure::general ? form.storage == Storage::packed : !is_square)) {
    refuse_form(name, form);
  }
}

inline void check_dense(const char* name, const MatrixForm& form) {
  check_form(name, form);
  require(form.storage == Storage::dense, "this operation takes only dense matrices");
}

inline void check_general(const char* name, const MatrixForm& form) {
  check_dense(name, form);
  require(form.structure == Structure::general, "only A may be symmetric or triangular here");
}

template <class T>
void check_memory(const char* name, const VectorView<T>& vector) {
  if (vector.size < 0) refuse_sizes(name, vector.size, "the least size", 0);
  if (vector.data == nullptr && vector.size > 0) refuse_null(name);
  if constexpr (!std::is_const_v<T>) require(!vector.is_conjugated, "an output is conjugated");
}

template <class T>
void check_memory(const char* name, const MatrixView<T>& matrix) {
  if (matrix.data == nullptr && !is_empty(matrix)) refuse_null(name);
  if constexpr (!std::is_const_v<T>) require(!matrix.is_conjugated, "an output is conjugated");
}

}  // namespace einsmith::blas
