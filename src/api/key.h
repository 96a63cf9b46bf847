#pragma once

#include <einsmith/argument.h>
#include <einsmith/options.h>
#include <einsmith/sublists.h>

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "api/call.h"
#include "api/engine.h"
#include "api/program_call.h"

namespace einsmith::api {

/// The bytes of everything that a plan depends on. Each list starts with its length, so two calls
/// that differ never get the same key. An ordinary one needs no heap memory.
class Key {
 public:
  void add(std::string_view text);
  void add(const Sublists& lists);
  /// Their names, shapes and types, but not their strides or values.
  void add(std::span<const Argument> arguments);
  void add(const Call& call);
  void add(const ProgramCall& call);
  /// All but `out`, which is part of the call.
  void add(const Options& options);
  void add(const Engine& engine);

  [[nodiscard]] std::string_view bytes() const {
    return size_ <= local_.size() ? std::string_view(local_.data(), size_) : spilled_;
  }

 private:
  void add_layout(const Tensor& tensor);
  void add_bytes(const void* data, std::size_t size);
  template <class... Scalars>
  void add_scalars(Scalars... values);

  std::array<char, 4096> local_;
  std::size_t size_ = 0;
  std::string spilled_;  // all the bytes, once `local_` is too short
};

}  // namespace einsmith::api
