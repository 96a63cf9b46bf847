#pragma once

// The part of XLA's C interface for custom calls that the handler uses, so that the build needs no
// JAX. Later minor versions only add fields at the end of a struct, and so a struct here may stop
// early. tests/python/test_jax.py compares all of this with jaxlib's header.

#include <cstddef>
#include <cstdint>

namespace einsmith::python::xla {

constexpr int kMajorVersion = 0;
constexpr int kMinorVersion = 3;

constexpr int kMetadataExtension = 1;
constexpr int kStringAttribute = 4;

enum class Status : int {
  cancelled = 1,
  invalid_argument = 3,
  resource_exhausted = 8,
  out_of_range = 11,
  unimplemented = 12,
  internal = 13,
};

enum class Element : int {
  pred = 1,
  s8 = 2,
  s16 = 3,
  s32 = 4,
  s64 = 5,
  u8 = 6,
  u16 = 7,
  u32 = 8,
  u64 = 9,
  f16 = 10,
  f32 = 11,
  f64 = 12,
  c64 = 15,
  bf16 = 16,
  c128 = 18,
  f8e5m2 = 19,
  f8e4m3fn = 20,
};

struct Extension {
  std::size_t bytes;
  int kind;
  Extension* next;
};

/// How most of the structs begin.
struct Header {
  std::size_t bytes;
  Extension* extension;
};

struct Version {
  Header header;
  int major_number;
  int minor_number;
};

/// What a handler tells of itself when it is registered.
struct Metadata {
  std::size_t bytes;
  Version version;
  std::uint32_t traits;
};

struct MetadataRequest {
  Extension extension;
  Metadata* metadata;
};

struct Failure;

struct FailureRequest {
  Header header;
  const char* message;
  Status status;
};

struct Api {
  Header header;
  Version version;
  const void* internals;
  Failure* (*make_failure)(FailureRequest* request);
};

/// A dense array, in the layout that the lowering asked for.
struct Buffer {
  Header header;
  Element element;
  void* data;
  std::int64_t rank;
  const std::int64_t* sizes;
};

struct Buffers {
  Header header;
  std::int64_t count;
  const int* kinds;
  const Buffer* const* items;
};

struct Text {
  const char* data;
  std::size_t size;
};

struct Attributes {
  Header header;
  std::int64_t count;
  const int* kinds;
  const Text* const* names;
  const void* const* values;
};

struct Frame {
  Header header;
  const Api* api;
  void* context;
  int stage;
  Buffers operands;
  Buffers results;
  Attributes attributes;
};

}  // namespace einsmith::python::xla
