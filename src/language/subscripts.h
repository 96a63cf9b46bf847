#pragma once

#include <einsmith/sublists.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace einsmith::language {

/// An einsum's labels, before they meet any operand.
struct Subscripts {
  Sublists lists;
  bool from_text = false;  // then each label is a code point

  /// The label as it was written.
  [[nodiscard]] std::string spell(std::int64_t label) const;
};

/// Parses UTF-8 such as "ij,jk->ik". A label is an ASCII letter or any code point above 127.
/// ASCII white space and a leading byte-order mark are skipped. An error names its column.
Subscripts parse_subscripts(std::string_view text);

}  // namespace einsmith::language
