#pragma once

#include <einsmith/virtual_product.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace einsmith::virtuals {

/// A read or a write of a stored tensor. In the program it is `name[...]`: a view of the tensor,
/// whose axes are the digits of the operand's. Those are known only once the policy has run.
struct Access {
  std::string name;
  int tensor;
  std::optional<Ident> operand;  // none for a fixed element, which is `name[]`
  Coordinate element;
  std::optional<symbolic::Expression> written;
};

/// The operand that the policy is being asked for.
struct Turn {
  Ident operand;
  std::int64_t line_size;
  Coordinate lane;
  bool is_empty;
};

/// What a policy has done with its tensors.
class Recording {
 public:
  /// Such as "input 2".
  [[nodiscard]] std::string describe(std::size_t tensor) const;

  std::vector<TensorArg> tensors;  // placeholders: the inputs, then the outputs
  std::size_t inputs = 0;
  std::optional<Turn> turn;
  std::vector<Access> accesses;
};

/// The elements from the first to the last. Throws if a stride is negative.
std::int64_t span_of(const Tensor& tensor);

/// `name[...]`
symbolic::Element everywhere(const std::string& name);

}  // namespace einsmith::virtuals
