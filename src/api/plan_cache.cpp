#include "api/plan_cache.h"

#include <algorithm>
#include <string>

#include "api/compile.h"
#include "api/key.h"
#include "language/subscripts.h"
#include "runtime/lru_cache.h"

namespace einsmith::api {
namespace {

// Never destroyed, since other threads may still be calling at exit.
runtime::LruCache<Executable>& cache() {
  static auto& plans = *new runtime::LruCache<Executable>(kPlanCacheCapacity);
  return plans;
}

// Made at load time, so that no child is forked while another thread is making it.
[[maybe_unused]] const auto& cache_made_early = cache();

/// Even the largest network can be cached, and then pushes out only part of the rest.
std::size_t weight_of(const Executable& executable, std::string_view key) {
  constexpr std::size_t kKeyBytesPerStep = 1024;
  const std::size_t steps = executable.plan().steps.size() + key.size() / kKeyBytesPerStep;
  return std::clamp<std::size_t>(steps, 1, kPlanCacheCapacity / 4);
}

template <class Subscripts, class Parse>
std::shared_ptr<const Executable> find_or_parse(const Subscripts& subscripts, const Call& call,
                                                const Options& options, const Engine& engine,
                                                Parse parse) {
  Key key;
  key.add(subscripts);
  key.add(call);
  key.add(options);
  key.add(engine);
  if (auto found = cache().find(key.bytes())) return found;
  auto made = compile(parse(subscripts), call, Settings(call, options), engine);
  cache().insert(std::string(key.bytes()), made, weight_of(*made, key.bytes()));
  return made;
}

}  // namespace

std::shared_ptr<const Executable> find_or_compile(std::string_view subscripts, const Call& call,
                                                  const Options& options, const Engine& engine) {
  return find_or_parse(subscripts, call, options, engine, language::parse_subscripts);
}

std::shared_ptr<const Executable> find_or_compile(const Sublists& subscripts, const Call& call,
                                                  const Options& options, const Engine& engine) {
  return find_or_parse(subscripts, call, options, engine,
                       [](const Sublists& lists) { return language::Subscripts{lists}; });
}

}  // namespace einsmith::api
