#include "core/message.h"

#include <array>
#include <charconv>

namespace einsmith::core {

void append(std::string& text, std::string_view part) { text += part; }

void append(std::string& text, DType part) { text += name_of(part); }

void append(std::string& text, const Dims& part) {
  text += '(';
  for (std::size_t axis = 0; axis < part.size(); ++axis) {
    if (axis > 0) text += ", ";
    append(text, part[axis]);
  }
  text += part.size() == 1 ? ",)" : ")";
}

void append(std::string& text, double part) {
  std::array<char, 32> digits{};
  char* first = digits.data();
  text.append(first,
              std::to_chars(first, first + digits.size(), part, std::chars_format::general, 3).ptr);
}

std::string counted(std::size_t count, std::string_view one, std::string_view many) {
  return concat(count, " ", count == 1 ? one : many);
}

}  // namespace einsmith::core
