#include "language/source.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <optional>

#include "core/limits.h"
#include "core/message.h"

namespace einsmith::language {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::size_t kContext = 30;  // code points shown on each side of an error

bool is_control(char32_t c) { return c < 0x20 || (c >= 0x7F && c < 0xA0); }

int encoded_length(char32_t c) { return c < 0x80 ? 1 : c < 0x800 ? 2 : c < 0x10000 ? 3 : 4; }

/// Takes one code point off the front, unless it is cut short, overlong, a surrogate or too large.
std::optional<char32_t> decode(std::string_view& bytes) {
  const auto lead = static_cast<unsigned char>(bytes.front());
  const int marks = std::countl_one(lead);
  const int length = std::max(marks, 1);
  if (marks == 1 || marks > 4 || length > std::ssize(bytes)) return std::nullopt;
  char32_t c = lead & (0x7FU >> marks);
  for (int n = 1; n < length; ++n) {
    const auto byte = static_cast<unsigned char>(bytes[n]);
    if (std::countl_one(byte) != 1) return std::nullopt;
    c = c << 6 | (byte & 0x3FU);
  }
  if (encoded_length(c) != length || (c >= 0xD800 && c < 0xE000) || c > 0x10FFFF) {
    return std::nullopt;
  }
  bytes.remove_prefix(length);
  return c;
}

}  // namespace

std::string to_utf8(char32_t code_point) {
  const int length = encoded_length(code_point);
  std::string bytes(length, '\0');
  for (int n = length - 1; n > 0; --n, code_point >>= 6) {
    bytes[n] = static_cast<char>(0x80U | (code_point & 0x3FU));
  }
  bytes[0] = static_cast<char>(length == 1 ? code_point : 0xFF00U >> length | code_point);
  return bytes;
}

std::string quoted(char32_t code_point) {
  if (!is_control(code_point)) return "'" + to_utf8(code_point) + "'";
  std::array<char, 16> name{};
  std::snprintf(name.data(), name.size(), "U+%04X", static_cast<unsigned>(code_point));
  return name.data();
}

std::string_view without_byte_order_mark(std::string_view utf8) {
  return utf8.substr(utf8.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

Source::Source(std::string_view utf8) {
  core::check_limit("the text", utf8.size(), "bytes", core::kMaxTextBytes);
  utf8 = without_byte_order_mark(utf8);
  while (!utf8.empty()) {
    const auto code_point = decode(utf8);
    if (!code_point) fail_at(text_.size(), "invalid UTF-8");
    text_.push_back(*code_point);
  }
}

bool Source::take(std::u32string_view token) {
  if (!std::u32string_view(text_).substr(position_).starts_with(token)) return false;
  position_ += token.size();
  return true;
}

void Source::skip_space() {
  position_ = std::min(text_.size(), text_.find_first_not_of(U" \t\r\n", position_));
}

Source::Excerpt Source::excerpt(std::size_t position, std::size_t context) const {
  constexpr std::string_view kCut = "[...] ";
  Excerpt nearby;
  std::size_t line_start = 0;
  for (std::size_t n = 0; n < position; ++n) {
    if (text_[n] != '\n' && (text_[n] != '\r' || text_[n + 1] == '\n')) continue;
    ++nearby.line;
    line_start = n + 1;
  }
  nearby.column = position - line_start + 1;
  const std::size_t line_end = std::min(text_.size(), text_.find_first_of(U"\r\n", position));

  const std::size_t first = position - std::min(position - line_start, context);
  const std::size_t last = std::min(line_end, position + context);
  if (first > line_start) nearby.text = kCut;
  nearby.offset = nearby.text.size() + position - first;
  for (std::size_t n = first; n < last; ++n) {
    nearby.text += is_control(text_[n]) ? " " : to_utf8(text_[n]);
  }
  if (last < line_end) nearby.text += " [...]";
  return nearby;
}

std::string Source::locate(std::size_t position, std::string_view problem) const {
  const Excerpt nearby = excerpt(position, kContext);
  return core::concat(problem, " at ",
                      nearby.line > 1 ? core::concat("line ", nearby.line, ", ") : "", "column ",
                      nearby.column, " of \"", nearby.text, "\"");
}

std::string Source::point_at(std::size_t position, std::string_view problem) const {
  const Excerpt nearby = excerpt(position, 2 * kContext);
  return core::concat(problem, ", at line ", nearby.line, ", column ", nearby.column, ":\n  ",
                      nearby.text, "\n  ", std::string(nearby.offset, ' '), "^");
}

void Source::fail_at(std::size_t position, std::string_view problem) const {
  core::fail(ErrorCode::syntax, locate(position, problem));
}

}  // namespace einsmith::language
