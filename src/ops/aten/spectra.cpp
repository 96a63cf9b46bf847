#include "ops/aten/spectra.h"

#include <Eigen/Eigenvalues>
#include <Eigen/SVD>

#include "core/message.h"

namespace einsmith::ops {
namespace {

void check(Eigen::ComputationInfo info) {
  if (info == Eigen::Success) return;
  core::fail(ErrorCode::internal, "the iteration for the singular values did not converge");
}

}  // namespace

void tridiagonal_eigenvalues(std::span<double> diagonal, std::span<double> beside) {
  Eigen::Map<Eigen::VectorXd> values(diagonal.data(), std::ssize(diagonal));
  Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver;
  solver.computeFromTridiagonal(values,
                                Eigen::Map<Eigen::VectorXd>(beside.data(), std::ssize(beside)),
                                Eigen::EigenvaluesOnly);
  check(solver.info());
  values = solver.eigenvalues();
}

double sum_of_singular_values(const double* matrix, std::int64_t rows, std::int64_t columns) {
  const Eigen::BDCSVD<Eigen::MatrixXd> svd(
      Eigen::Map<const Eigen::MatrixXd>(matrix, columns, rows));
  check(svd.info());
  return svd.singularValues().sum();
}

}  // namespace einsmith::ops
