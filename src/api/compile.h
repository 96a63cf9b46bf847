#pragma once

#include <einsmith/options.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/call.h"
#include "api/engine.h"
#include "api/executable.h"
#include "language/subscripts.h"

namespace einsmith::api {

/// An einsum's options, with every default filled in.
struct Settings {
  Settings(const Call& call, const Options& options);

  DType compute;
  Casting casting;
  Order order;  // not `Order::A`
  bool allow_view;
  bool strict;
  Optimize optimize;
  std::optional<std::int64_t> memory_limit;
  std::vector<std::string> sliced_labels;
  std::optional<std::vector<planner::Cut>> slices;  // those of an earlier plan, to keep exactly
  bool strip_exponent;
};

/// Checks a call, plans it and makes its code. It uses no cache of plans.
std::shared_ptr<const Executable> compile(const language::Subscripts& subscripts, const Call& call,
                                          const Settings& settings, const Engine& engine);

/// The order that `compile` takes for the program of these subscripts.
Path choose_path(const core::Program& program, const language::Subscripts& subscripts,
                 const Call& call, const Settings& settings, const Engine& engine);

}  // namespace einsmith::api
