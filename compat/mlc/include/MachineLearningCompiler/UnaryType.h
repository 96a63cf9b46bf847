#pragma once

#include <cstdint>

namespace mlc {

/// What a contraction does to its output before, or after, it adds the product.
enum class UnaryType : int64_t {
  None = 0,
  Zero = 1,
  ReLU = 2,
  Identity = 3,
};

}  // namespace mlc
