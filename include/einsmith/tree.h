#pragma once

#include <einsmith/error.h>
#include <einsmith/export.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace einsmith {

/// What is wrong with the text of an einsum tree.
enum class TreeFault : std::uint8_t {
  expected_left_bracket,
  expected_right_bracket,
  expected_arrow,
  expected_comma,
  expected_id,    // also for text that is empty or not UTF-8
  trailing_text,  // after the root's result
  bad_result,     // an id twice in a result, or in none of its node's operands
};

/// Its code is `ErrorCode::syntax`.
class EINSMITH_EXPORT TreeError : public Error {
 public:
  TreeError(TreeFault fault, const std::string& message)
      : Error(ErrorCode::syntax, message), fault_(fault) {}

  [[nodiscard]] TreeFault fault() const noexcept { return fault_; }

 private:
  TreeFault fault_;
};

struct TreeOutline {
  std::vector<std::vector<std::string>> operands;  // the ids of each leaf, without leading zeros
  std::vector<std::string> result;                 // those of the root
  std::size_t nodes = 0;                           // one for each arrow
  bool root_contracts = false;                     // whether the root has two operands
};

/// Checks a tree such as "[[0,1],[1,2]->[0,2]],[2,3]->[0,3]", which `einsum` and `plan` take in
/// place of subscripts. Throws `TreeError`, or `Error` if the text is past a limit.
EINSMITH_EXPORT TreeOutline outline_tree(std::string_view text);

}  // namespace einsmith
