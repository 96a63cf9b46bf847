#pragma once

#include <einsmith/dtype.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "planner/triangle.h"

namespace einsmith::cpu {

/// Copies the lower triangle of each matrix in a batch over the upper one.
class Mirror {
 public:
  struct Batch {
    std::int64_t extent;
    std::int64_t stride;
  };

  /// Strides are in bytes.
  Mirror(std::vector<planner::Triangle::Digit> digits, std::vector<Batch> batches, DType dtype);

  void run(std::byte* output, bool conjugates, int threads) const;

 private:
  struct Strip;

  [[nodiscard]] Strip strip_at(std::int64_t number) const;
  /// The tile in the rows of `upper` and the columns of `lower`.
  void fill_tile(std::byte* matrix, const Strip& upper, const Strip& lower, bool conjugates) const;
  void fill_tiles(std::byte* output, std::int64_t begin, std::int64_t end, bool conjugates) const;

  std::vector<planner::Triangle::Digit> digits_;
  std::vector<Batch> batches_;
  DType dtype_;
  std::int64_t order_ = 1;
  std::int64_t matrices_ = 1;
  std::int64_t tiles_ = 1;  // of each matrix
  std::int64_t run_ = 1;    // a batch that lies within the matrix is copied as one element
};

}  // namespace einsmith::cpu
