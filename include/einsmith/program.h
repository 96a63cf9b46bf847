#pragma once

#include <einsmith/detail/never_emptied.h>
#include <einsmith/export.h>
#include <einsmith/symbolic.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace einsmith {

namespace language {
struct Syntax;
}  // namespace language

/// An index program, read from text or built statement by statement. It has no shapes or dtypes
/// until `compute` or `plan` gives it arguments. Copies are cheap and independent. Two programs
/// that were built alike share their cached plans.
class EINSMITH_EXPORT Program {
 public:
  /// Without statements, to build on.
  Program();
  /// Parses UTF-8 text, unless it was parsed lately.
  Program(std::string_view text);
  Program(const std::string& text) : Program(std::string_view(text)) {}
  Program(const char* text) : Program(std::string_view(text)) {}

  /// Appends `target = value`.
  Program& assign(const symbolic::Element& target, const symbolic::Expression& value);
  /// Appends `target += value`.
  Program& add_to(const symbolic::Element& target, const symbolic::Expression& value);
  /// Ends it with a `return` statement.
  Program& returns(const std::vector<symbolic::Variable>& results);

  /// The names that need an argument, in the order in which they are first read.
  [[nodiscard]] std::vector<std::string> inputs() const;
  /// The names that it returns.
  [[nodiscard]] std::vector<std::string> results() const;
  /// Whether a statement assigns to the name, so that a tensor passed under it is written.
  [[nodiscard]] bool assigns(std::string_view name) const;

  /// For the library's use.
  [[nodiscard]] const language::Syntax& syntax() const { return *syntax_; }

 private:
  detail::NeverEmptied<const language::Syntax> syntax_;
};

}  // namespace einsmith
