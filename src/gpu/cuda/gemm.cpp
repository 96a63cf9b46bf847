#include "gpu/cuda/gemm.h"

#include <algorithm>
#include <complex>
#include <utility>

#include "core/dtype_traits.h"
#include "gpu/cuda/api.h"

namespace einsmith::gpu::cuda {
namespace {

using core::Expression;

// cuBLAS does not say how it orders a sum, so a longer one in single precision might stall.
constexpr std::int64_t kMostSingleTerms = 1 << 20;

int type_of(DType dtype) {
  switch (dtype) {
    case DType::f16:
      return CUDA_R_16F;
    case DType::bf16:
      return CUDA_R_16BF;
    case DType::f32:
      return CUDA_R_32F;
    case DType::f64:
      return CUDA_R_64F;
    default:
      return dtype == DType::c64 ? CUDA_C_32F : CUDA_C_64F;
  }
}

}  // namespace

std::optional<Gemm::Matrix> Gemm::matrix_of(const Problem& problem, int array, bool is_conjugated,
                                            const Dimension& down, const Dimension& across,
                                            const Dimension& batch) {
  const bool is_transposed = is_conjugated || down.strides[array] != 1;
  const Dimension& dense = is_transposed ? across : down;
  const std::int64_t ld = (is_transposed ? down : across).strides[array];
  if (dense.strides[array] != 1 || ld < dense.extent || !std::in_range<int>(ld) ||
      batch.strides[array] < 0) {
    return std::nullopt;
  }
  return Matrix{array,
                is_conjugated   ? CUBLAS_OP_C
                : is_transposed ? CUBLAS_OP_T
                                : CUBLAS_OP_N,
                type_of(problem.arrays[array].dtype), static_cast<int>(ld), batch.strides[array]};
}

std::optional<Gemm> Gemm::recognise(const Problem& problem, const Freedom& freedom) {
  if (freedom.limits.dialect != Dialect::cuda || !problem.is_sum_of_products() ||
      problem.keeps_order || problem.is_compensated || problem.all_arrays().size() != 3 ||
      problem.reduced.size() != 1) {
    return std::nullopt;
  }
  const DType compute = problem.compute();
  const DType stored = problem.arrays[0].dtype;
  const DType written = problem.arrays[kOutput].dtype;
  const Dimension& terms = problem.reduced.front();
  if (core::is_float8(stored)) return std::nullopt;  // `cublasGemmEx` takes none
  if (problem.arrays[1].dtype != stored || core::widened(stored) != compute ||
      (written != stored && written != compute) ||
      problem.write.expression != Expression::identity(compute).as(written) ||
      (problem.adds_singles() && terms.extent > kMostSingleTerms)) {
    return std::nullopt;
  }

  std::array<Dimension, 3> loops;  // of read 0, of read 1, and of both
  for (const Dimension& loop : problem.kept) {
    Dimension& place = loops[loop.strides[1] == 0 ? 0 : loop.strides[0] == 0 ? 1 : 2];
    if (place.extent > 1) return std::nullopt;
    place = loop;
  }
  if (loops[0].extent == 1 || loops[1].extent == 1) return std::nullopt;
  const int left = loops[0].strides[kOutput] == 1 ? 0 : 1;
  const Dimension& rows = loops[left];
  const Dimension& columns = loops[1 - left];
  const Dimension& batch = loops[2];
  const auto factor = [&](int read, const Dimension& down,
                          const Dimension& across) -> std::optional<Matrix> {
    const Expression plain = Expression::identity(stored).as(compute);
    const Expression& expression = problem.reads[read].expression;
    const bool is_conjugated =
        core::is_complex(compute) && expression == plain.then(core::Op::conjugate, compute);
    if (!is_conjugated && expression != plain) return std::nullopt;
    return matrix_of(problem, read, is_conjugated, down, across, batch);
  };
  const std::optional<Matrix> a = factor(left, rows, terms);
  const std::optional<Matrix> b = factor(1 - left, terms, columns);
  const std::optional<Matrix> c = matrix_of(problem, kOutput, false, rows, columns, batch);
  const std::array sizes = {rows.extent, columns.extent, terms.extent, batch.extent};
  if (!a || !b || !c || c->op != CUBLAS_OP_N || !std::in_range<int>(std::ranges::max(sizes))) {
    return std::nullopt;
  }

  Gemm gemm;
  gemm.matrices_ = {*a, *b, *c};
  std::ranges::copy(sizes, gemm.sizes_.begin());
  gemm.compute_ = core::real_part(compute) == DType::f64          ? CUBLAS_COMPUTE_64F
                  : freedom.allows_tf32 && !core::is_half(stored) ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                  : CUBLAS_COMPUTE_32F;
  return gemm;
}

bool Gemm::run(Blas& blas, std::span<const void* const> arrays, Stream stream) const {
  return blas.call("cublasGemmStridedBatchedEx", stream, false, [&](void* routine, void* handle) {
    // A complex number starts with its real part, and 0 has the same bits in every type.
    const std::complex<float> single_one = 1;
    const std::complex<double> double_one = 1;
    const std::complex<double> zero = 0;
    const void* one =
        compute_ == CUBLAS_COMPUTE_64F ? static_cast<const void*>(&double_one) : &single_one;
    const auto& [a, b, c] = matrices_;
    return reinterpret_cast<GemmStridedBatchedEx*>(routine)(
        handle, a.op, b.op, sizes_[0], sizes_[1], sizes_[2], one, arrays[a.array], a.type, a.ld,
        a.stride, arrays[b.array], b.type, b.ld, b.stride, &zero,
        const_cast<void*>(arrays[c.array]), c.type, c.ld, c.stride, sizes_[3], compute_,
        CUBLAS_GEMM_DEFAULT);
  });
}

}  // namespace einsmith::gpu::cuda
