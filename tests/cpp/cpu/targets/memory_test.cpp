#include <algorithm>
#include <array>
#include <utility>

#include "cpu/targets/harness.h"
#include "support/guarded_buffer.h"

namespace einsmith::testing {
namespace {

EINSMITH_TEST_ON_EVERY_TARGET(Memory);

/// Calls `test` on a copy of `contents` that starts after an unreadable page, and on one that ends
/// at such a page.
template <class Test>
void beside_guard_pages(const Bytes& contents, Test test) {
  for (const bool flush_with_end : {false, true}) {
    const GuardedBuffer buffer(contents.size(), flush_with_end);
    auto* const memory = reinterpret_cast<std::uint8_t*>(buffer.data());
    std::ranges::copy(contents, memory);
    test(memory);
  }
}

/// Each size of a piece up to `largest`, with each position that it can have in a vector.
std::vector<std::pair<int, int>> pieces(int largest, int vector_bytes) {
  std::vector<std::pair<int, int>> all;
  for (int bytes = 1; bytes <= std::min(largest, vector_bytes); bytes *= 2) {
    for (int position = 0; position < vector_bytes; position += bytes) {
      all.emplace_back(bytes, position);
    }
  }
  return all;
}

TEST_P(Memory, LoadReadsOnlyItsBytesAndZeroesTheRest) {
  for (int bytes = 1; bytes <= vector_bytes(); ++bytes) {
    SCOPED_TRACE(bytes);
    const Bytes contents = random_bytes(random_, bytes);
    Bytes expected = contents;
    expected.resize(vector_bytes());
    beside_guard_pages(contents, [&](const void* memory) {
      try_register_choices(
          random_vector(), random_vector(), memory,
          [&](ir::Builder& b, auto, auto, ir::Address at) { return b.load(at, bytes); },
          [&](const Bytes& result) { EXPECT_EQ(result, expected); });
    });
  }
}

TEST_P(Memory, BroadcastRepeatsItsBytes) {
  for (const int bytes : {1, 2, 4, 8, 16}) {
    SCOPED_TRACE(bytes);
    const Bytes contents = random_bytes(random_, bytes);
    Bytes expected(vector_bytes());
    for (int n = 0; n < vector_bytes(); ++n) expected[n] = contents[n % bytes];
    beside_guard_pages(contents, [&](const void* memory) {
      try_register_choices(
          random_vector(), random_vector(), memory,
          [&](ir::Builder& b, auto, auto, ir::Address at) { return b.broadcast(at, bytes); },
          [&](const Bytes& result) { EXPECT_EQ(result, expected); });
    });
  }
}

TEST_P(Memory, InsertReplacesOnlyItsBytes) {
  for (const std::pair<int, int>& piece : pieces(32, vector_bytes())) {
    SCOPED_TRACE(::testing::PrintToString(piece));
    const Bytes contents = random_bytes(random_, piece.first);
    const Bytes before = random_vector();
    Bytes expected = before;
    std::ranges::copy(contents, expected.begin() + piece.second);
    beside_guard_pages(contents, [&](const void* memory) {
      try_register_choices(
          before, random_vector(), memory,
          [&](ir::Builder& b, ir::Vector a, auto, ir::Address at) {
            return b.insert(a, at, piece.first, piece.second);
          },
          [&](const Bytes& result) { EXPECT_EQ(result, expected); });
    });
  }
}

TEST_P(Memory, StoreWritesOnlyItsBytes) {
  for (int bytes = 1; bytes <= vector_bytes(); ++bytes) {
    SCOPED_TRACE(bytes);
    const Bytes value = random_vector();
    beside_guard_pages(Bytes(bytes), [&](std::uint8_t* memory) {
      try_register_choices(
          value, random_vector(), memory,
          [&](ir::Builder& b, ir::Vector a, ir::Vector other, ir::Address at) {
            b.store(at, a, bytes);
            return other;
          },
          [&](const Bytes&) {
            EXPECT_EQ(Bytes(memory, memory + bytes), Bytes(value.begin(), value.begin() + bytes));
            std::fill_n(memory, bytes, 0);
          });
    });
  }
}

TEST_P(Memory, StorePartWritesOnlyItsBytes) {
  for (const std::pair<int, int>& piece : pieces(16, vector_bytes())) {
    SCOPED_TRACE(::testing::PrintToString(piece));
    const int bytes = piece.first;
    const Bytes value = random_vector();
    const Bytes expected(value.begin() + piece.second, value.begin() + piece.second + bytes);
    beside_guard_pages(Bytes(bytes), [&](std::uint8_t* memory) {
      try_register_choices(
          value, random_vector(), memory,
          [&](ir::Builder& b, ir::Vector a, ir::Vector other, ir::Address at) {
            b.store_part(at, a, bytes, piece.second);
            return other;
          },
          [&](const Bytes&) {
            EXPECT_EQ(Bytes(memory, memory + bytes), expected);
            std::fill_n(memory, bytes, 0);
          });
    });
  }
}

TEST_P(Memory, StreamWritesAVectorAndPrefetchNeverFaults) {
  const Bytes value = random_vector();
  beside_guard_pages(Bytes(value.size()), [&](std::uint8_t* memory) {
    ir::Builder b(vector_bytes());
    const ir::Address to = pointer_argument(b, 0);
    b.prefetch(to + vector_bytes(), 1);
    b.prefetch(to + -1, 2);
    b.prefetch({b.set(0)}, 1);
    b.stream(to, b.constant(value));
    run(std::move(b), {word(memory)});
    EXPECT_EQ(Bytes(memory, memory + value.size()), value);
  });
}

TEST_P(Memory, OffsetsMayBeOfAnySize) {
  constexpr std::int64_t kEdge = std::int64_t{1} << 31;
  const int bytes = vector_bytes() - 1;  // moved in pieces, each at a further offset
  const Bytes input = random_vector();
  for (const std::int64_t offset : {std::int64_t{-129}, std::int64_t{8192}, kEdge - 65, kEdge - 8,
                                    kEdge, -kEdge, -kEdge - 1, kEdge << 20, -(kEdge << 31)}) {
    for (const std::int64_t index : {0, 24}) {
      SCOPED_TRACE(std::to_string(offset) + " + " + std::to_string(index));
      ir::Builder b(vector_bytes());
      const ir::Scalar by = index != 0 ? b.set(index) : ir::Scalar{};
      const ir::Address from{b.load_word(b.argument(0)), by, offset};
      const ir::Address to{b.load_word(b.argument(1)), by, offset};
      b.store(to, b.load(from, bytes), bytes);
      const ir::Scalar next = b.offset(to + bytes);
      b.advance(next, offset);
      b.store(ir::Address{next} + -offset, b.load(from + bytes, 1), 1);
      Bytes output(input.size());
      run(std::move(b),
          {word(input.data()) - offset - index, word(output.data()) - offset - index});
      EXPECT_EQ(output, input);
    }
  }
}

TEST_P(Memory, WordsAreSignedAndReadOnlyTheirBytes) {
  const Bytes input = random_bytes(random_, 16);
  Bytes words(4);
  set_lane(words, 0, std::int32_t{-5});
  beside_guard_pages(words, [&](const void* memory) {
    ir::Builder b(vector_bytes());
    const ir::Scalar minus_five = b.load_word(pointer_argument(b, 0), 4);
    const ir::Scalar from = b.add_word(minus_five, b.argument(1));
    b.advance(from, b.argument(2));
    b.store(pointer_argument(b, 3), b.load({from}, 1), 1);
    std::uint8_t output = 0;
    run(std::move(b), {word(memory), word(&input[9]), -2, word(&output)});
    EXPECT_EQ(output, input[2]);
  });
}

}  // namespace
}  // namespace einsmith::testing
