#include "jax/description.h"

#include <einsmith/error.h>
#include <einsmith/transform.h>

#include <algorithm>
#include <charconv>
#include <complex>
#include <cstdint>
#include <span>
#include <utility>

namespace einsmith::python {
namespace {

[[noreturn]] void refuse_word(std::string_view word) {
  throw Error(ErrorCode::invalid_argument,
              "the call's description is malformed at '" + std::string(word) + "'");
}

/// A list is its length, and then its items.
class Words {
 public:
  explicit Words(std::string_view line) : rest_(line) {}

  [[nodiscard]] bool are_left() const { return !rest_.empty(); }

  std::string_view next() {
    if (rest_.empty()) refuse_word("its end");
    const std::string_view word = rest_.substr(0, rest_.find(' '));
    rest_.remove_prefix(std::min(word.size() + 1, rest_.size()));
    return word;
  }

  template <class Value>
  Value number() {
    const std::string_view word = next();
    Value value{};
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    if (error != std::errc() || end != word.data() + word.size()) refuse_word(word);
    return value;
  }

  bool flag() { return number<int>() != 0; }

  template <class Read>
  auto list(const Read& read) {
    std::vector<decltype(read())> items;
    for (int left = number<int>(); left > 0; --left) items.push_back(read());
    return items;
  }

  std::vector<int> positions() {
    return list([this] { return number<int>(); });
  }

  Dims dims() {
    const std::vector<std::int64_t> values = list([this] { return number<std::int64_t>(); });
    return std::span(values);
  }

  std::vector<std::string> names_among(const std::vector<std::string>& names) {
    return list([&] { return names.at(number<std::size_t>()); });
  }

  DType dtype() {
    const std::string_view word = next();
    for (int code = 0; size_of(static_cast<DType>(code)) > 0; ++code) {
      if (name_of(static_cast<DType>(code)) == word) return static_cast<DType>(code);
    }
    refuse_word(word);
  }

 private:
  std::string_view rest_;
};

// Each of these three reads what follows the word, or returns false if the word is not of its kind.

bool add_option(std::string_view word, Words& words, Options& options) {
  if (word == "default_float") {
    options.types = {TypeRules::Library::pytorch, words.dtype()};
  } else if (word == "dtype") {
    options.dtype = words.dtype();
    options.casting = Casting::unsafe;  // the casts were checked in tracing
  } else if (word == "strict") {
    options.strict = words.flag();
  } else if (word == "memory_limit") {
    options.memory_limit = words.number<std::int64_t>();
  } else if (word == "slices") {
    options.slices = words.list([&] { return std::string(words.next()); });
  } else if (word == "optimize") {
    options.optimize = words.flag();
  } else if (word == "search") {
    options.optimize = std::string(words.next());
  } else if (word == "path") {
    options.optimize = words.list([&] { return words.positions(); });
  } else {
    return false;
  }
  return true;
}

bool add_transform(std::string_view word, Words& words, Program& program) {
  if (word == "grad") {
    const std::vector<std::string> wanted = words.names_among(program.inputs());
    GradOptions how{.seeded = words.names_among(program.results())};
    how.kept = words.positions();
    how.skips_zeros = words.flag();
    how.reads_results = words.flag();
    program = grad(program, wanted, how);
  } else if (word == "jvp") {
    program = jvp(program, words.names_among(program.inputs()));
  } else if (word == "vmap") {
    program = vmap(program, words.names_among(program.inputs()));
  } else if (word == "keep") {
    program = keep(program, words.positions());
  } else {
    return false;
  }
  return true;
}

Tensor zeros_without_memory(DType dtype, const Dims& shape) {
  static std::complex<double> zero;  // the widest element
  Dims strides = shape;
  std::ranges::fill(strides, 0);
  return Tensor::borrow(&zero, dtype, shape, strides);
}

bool add_input(std::string_view word, Words& words, std::vector<DescribedCall::Input>& inputs) {
  const auto add = [&](auto source) { inputs.push_back({"", std::move(source)}); };
  if (word == "buffer") {
    add(BufferView{words.dims(), words.dims()});
  } else if (word == "zeros") {
    const DType dtype = words.dtype();
    add(zeros_without_memory(dtype, words.dims()));
  } else if (word == "bool") {
    add(Number(words.flag()));
  } else if (word == "int") {
    add(Number(words.number<std::int64_t>()));
  } else if (word == "uint") {
    add(Number(words.number<std::uint64_t>()));
  } else if (word == "float") {
    add(Number(words.number<double>()));
  } else if (word == "complex") {
    add(Number(std::complex<double>{words.number<double>(), words.number<double>()}));
  } else {
    return false;
  }
  return true;
}

}  // namespace

DescribedCall read_description(std::string_view description) {
  const std::size_t line_end = description.find('\n');
  if (line_end == std::string_view::npos) refuse_word("its end");
  Words words(description.substr(0, line_end));
  // The positions of kept values may differ from one release to the next.
  if (const std::string_view version = words.next(); version != EINSMITH_VERSION) {
    throw Error(ErrorCode::unsupported, "the call was traced with einsmith " +
                                            std::string(version) + ", but this is " +
                                            EINSMITH_VERSION + "; trace it again");
  }
  const bool is_einsum = words.next() == "einsum";
  const std::string_view text = description.substr(line_end + 1);
  DescribedCall call;
  call.program = is_einsum ? Program::einsum(text) : Program(text);
  call.options.order = Order::C;
  while (words.are_left()) {
    const std::string_view word = words.next();
    if (!add_option(word, words, call.options) && !add_transform(word, words, call.program) &&
        !add_input(word, words, call.inputs)) {
      refuse_word(word);
    }
  }
  // A program's own statements would read its destinations, which XLA has not filled. Those of a
  // derived program only receive the results.
  if (!is_einsum && !call.program.text().empty()) call.program = keep(call.program, {});
  std::vector<std::string> names = call.program.inputs();
  if (names.size() != call.inputs.size()) refuse_word("its inputs");
  for (std::size_t n = 0; n < names.size(); ++n) call.inputs[n].name = std::move(names[n]);
  call.results = call.program.results();
  return call;
}

}  // namespace einsmith::python
