#include "ops/aten/spectra.h"

#include <Eigen/Eigenvalues>

#include "core/message.h"

namespace einsmith::ops {

void tridiagonal_eigenvalues(std::span<double> diagonal, std::span<const double> beside) {
  Eigen::Map<Eigen::VectorXd> values(diagonal.data(), std::ssize(diagonal));
  Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver;
  solver.computeFromTridiagonal(
      values, Eigen::Map<const Eigen::VectorXd>(beside.data(), std::ssize(beside)),
      Eigen::EigenvaluesOnly);
  if (solver.info() != Eigen::Success) {
    core::fail(ErrorCode::internal, "the iteration for the singular values did not converge");
  }
  values = solver.eigenvalues();
}

}  // namespace einsmith::ops
