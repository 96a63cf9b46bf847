#pragma once

#include <einsmith/options.h>

#include <memory>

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
};

/// Checks a call, plans it and makes its code. It uses no cache of plans.
std::shared_ptr<const Executable> compile(const language::Subscripts& subscripts, const Call& call,
                                          const Settings& settings, const Engine& engine);

}  // namespace einsmith::api
