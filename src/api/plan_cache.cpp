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

/// Text that has been parsed, for when it comes again with other shapes.
runtime::LruCache<language::Subscripts>& parsed_texts() {
  constexpr std::size_t kTextBytesKept = 4096;
  static auto& texts = *new runtime::LruCache<language::Subscripts>(kTextBytesKept);
  return texts;
}

// Made at load time, so that no child is forked while another thread is making them.
[[maybe_unused]] const auto& cache_made_early = cache();
[[maybe_unused]] const auto& texts_made_early = parsed_texts();

std::shared_ptr<const language::Subscripts> parse(std::string_view text) {
  if (auto found = parsed_texts().find(text)) return found;
  auto made = std::make_shared<const language::Subscripts>(language::parse_subscripts(text));
  parsed_texts().insert(std::string(text), made, text.size() + 1);
  return made;
}

std::shared_ptr<const language::Subscripts> parse(const Sublists& lists) {
  return std::make_shared<const language::Subscripts>(language::Subscripts{lists});
}

/// Even the largest network can be cached, and then pushes out only part of the rest.
std::size_t weight_of(const Executable& executable, std::string_view key) {
  constexpr std::size_t kKeyBytesPerStep = 1024;
  const std::size_t steps = executable.plan().steps.size() + key.size() / kKeyBytesPerStep;
  return std::clamp<std::size_t>(steps, 1, kPlanCacheCapacity / 4);
}

template <class Subscripts>
std::shared_ptr<const Executable> find_or_parse(const Subscripts& subscripts, const Call& call,
                                                const Options& options, const Engine& engine) {
  Key key;
  key.add(subscripts);
  key.add(call);
  key.add(options);
  key.add(engine);
  if (auto found = cache().find(key.bytes())) return found;
  auto made = compile(*parse(subscripts), call, Settings(call, options), engine);
  cache().insert(std::string(key.bytes()), made, weight_of(*made, key.bytes()));
  return made;
}

}  // namespace

std::shared_ptr<const Executable> find_or_compile(std::string_view subscripts, const Call& call,
                                                  const Options& options, const Engine& engine) {
  return find_or_parse(subscripts, call, options, engine);
}

std::shared_ptr<const Executable> find_or_compile(const Sublists& subscripts, const Call& call,
                                                  const Options& options, const Engine& engine) {
  return find_or_parse(subscripts, call, options, engine);
}

}  // namespace einsmith::api
