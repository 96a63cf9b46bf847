#pragma once

#include <string_view>

#include "language/syntax.h"

namespace einsmith::language {

/// Reads an index program from UTF-8 text. Its errors show their line and column.
Syntax parse_program(std::string_view text);

}  // namespace einsmith::language
