#pragma once

// Walks every field of a value, so that no key, hash or comparison has to list them by hand.

#include <bit>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <ranges>
#include <string>
#include <type_traits>
#include <variant>

namespace einsmith::core {
namespace fields {

struct Anything {
  template <class Field>
  operator Field() const;
};

template <class Aggregate, class... Known>
consteval std::size_t count() {
  if constexpr (requires { Aggregate{Known{}..., Anything{}}; }) {
    return count<Aggregate, Known..., Anything>();
  } else {
    return sizeof...(Known);
  }
}

/// A wrong count does not compile, so no field can be passed over.
template <class Aggregate, class Visitor>
void apply(const Aggregate& aggregate, const Visitor& visitor) {
  constexpr std::size_t kCount = count<Aggregate>();
  static_assert(kCount <= 16 && (kCount > 0 || std::is_empty_v<Aggregate>));
#define EINSMITH_IF_FIELDS(number, ...)    \
  if constexpr (kCount == (number)) {      \
    const auto& [__VA_ARGS__] = aggregate; \
    visitor(__VA_ARGS__);                  \
  }
  EINSMITH_IF_FIELDS(1, a)
  EINSMITH_IF_FIELDS(2, a, b)
  EINSMITH_IF_FIELDS(3, a, b, c)
  EINSMITH_IF_FIELDS(4, a, b, c, d)
  EINSMITH_IF_FIELDS(5, a, b, c, d, e)
  EINSMITH_IF_FIELDS(6, a, b, c, d, e, f)
  EINSMITH_IF_FIELDS(7, a, b, c, d, e, f, g)
  EINSMITH_IF_FIELDS(8, a, b, c, d, e, f, g, h)
  EINSMITH_IF_FIELDS(9, a, b, c, d, e, f, g, h, i)
  EINSMITH_IF_FIELDS(10, a, b, c, d, e, f, g, h, i, j)
  EINSMITH_IF_FIELDS(11, a, b, c, d, e, f, g, h, i, j, k)
  EINSMITH_IF_FIELDS(12, a, b, c, d, e, f, g, h, i, j, k, l)
  EINSMITH_IF_FIELDS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  EINSMITH_IF_FIELDS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  EINSMITH_IF_FIELDS(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  EINSMITH_IF_FIELDS(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
#undef EINSMITH_IF_FIELDS
}

template <class Value, template <class...> class Template>
constexpr bool kIsA = false;
template <class... Parameters, template <class...> class Template>
constexpr bool kIsA<Template<Parameters...>, Template> = true;

}  // namespace fields

/// Gives `sink.add_bytes` each number in a value that is made of aggregates, lists, optionals and
/// variants. Each list starts with its length, so values of one type that differ give different
/// bytes. A pointer counts as its address. A type for which the sink has an `add_opaque` goes
/// there.
template <class Sink, class Value>
void add_fields(Sink& sink, const Value& value) {
  const auto add_each = [&](const auto&... parts) { (add_fields(sink, parts), ...); };
  if constexpr (requires { sink.add_opaque(&value); }) {
    sink.add_opaque(&value);
  } else if constexpr (fields::kIsA<Value, std::optional>) {
    add_each(value.has_value());
    if (value) add_each(*value);
  } else if constexpr (fields::kIsA<Value, std::variant>) {
    add_each(static_cast<std::uint8_t>(value.index()));
    std::visit(add_each, value);
  } else if constexpr (fields::kIsA<Value, std::complex>) {
    add_each(value.real(), value.imag());
  } else if constexpr (std::ranges::range<Value>) {
    using Item = std::ranges::range_value_t<Value>;
    const auto size = static_cast<std::size_t>(std::ranges::size(value));
    add_each(static_cast<std::uint32_t>(size));
    if constexpr (std::ranges::contiguous_range<Value> && std::is_arithmetic_v<Item>) {
      if (size > 0) sink.add_bytes(std::ranges::data(value), size * sizeof(Item));
    } else {
      for (const Item& item : value) add_each(item);
    }
  } else if constexpr (std::is_class_v<Value>) {
    static_assert(std::is_aggregate_v<Value>, "its fields are hidden");
    fields::apply(value, add_each);
  } else {
    sink.add_bytes(&value, sizeof(Value));  // NOLINT(bugprone-sizeof-expression): pointers too
  }
}

/// A hash of every field, for keys whose equality is defaulted.
struct FieldHash {
  template <class Value>
  std::size_t operator()(const Value& value) const {
    Mixer mixer;
    add_fields(mixer, value);
    return mixer.state;
  }

 private:
  struct Mixer {
    void add_bytes(const void* data, std::size_t size) {
      const auto* bytes = static_cast<const char*>(data);
      if (size < sizeof state) return mix(bytes, size);
      // The last word overlaps the one before, so that every load has a fixed size.
      const char* const last = bytes + size - sizeof state;
      for (; bytes < last; bytes += sizeof state) mix(bytes, sizeof state);
      mix(last, sizeof state);
    }
    /// The product does not wait for the state, so a long key takes two cycles for each word.
    void mix(const char* bytes, std::size_t size) {
      std::uint64_t word = 0;
      std::memcpy(&word, bytes, size);
      state = std::rotl(state, 23) + word * 0x9e3779b97f4a7c15U;
    }

    std::uint64_t state = 1;
  };
};

/// All that some values hold, to compare them by.
template <class... Values>
std::string bytes_of_fields(const Values&... values) {
  struct {
    void add_bytes(const void* data, std::size_t size) {
      bytes.append(static_cast<const char*>(data), size);
    }
    std::string bytes;
  } sink;
  (add_fields(sink, values), ...);
  return std::move(sink.bytes);
}

}  // namespace einsmith::core
