#pragma once

#include <memory>
#include <utility>

namespace einsmith::detail {

/// A shared pointer that a move copies, so that a handle which was moved from still works.
template <class T>
class NeverEmptied : public std::shared_ptr<T> {
 public:
  NeverEmptied() = default;
  template <class Other>
  NeverEmptied(std::shared_ptr<Other> pointer) : std::shared_ptr<T>(std::move(pointer)) {}
  NeverEmptied(const NeverEmptied&) = default;
  NeverEmptied& operator=(const NeverEmptied&) = default;
};

}  // namespace einsmith::detail
