#include "api/plan_cache.h"

#include <algorithm>
#include <string>

#include "api/bound_call.h"
#include "api/compile.h"
#include "api/key.h"
#include "core/message.h"
#include "language/checker.h"
#include "language/parser.h"
#include "language/subscripts.h"
#include "runtime/lru_cache.h"
#include "runtime/made_once.h"

namespace einsmith::api {
namespace {

runtime::LruCache<Executable>& cache() {
  return runtime::made_once([] { return runtime::LruCache<Executable>(kPlanCacheCapacity); });
}

/// Text that has been parsed, for when it comes again with other shapes.
runtime::LruCache<language::Subscripts>& parsed_texts() {
  static constexpr std::size_t kTextBytesKept = 4096;
  return runtime::made_once([] { return runtime::LruCache<language::Subscripts>(kTextBytesKept); });
}

runtime::LruCache<language::Syntax>& parsed_programs() {
  return runtime::made_once([] { return runtime::LruCache<language::Syntax>(kPlanCacheCapacity); });
}

/// Programs with their shapes and dtypes, which tell the destinations among a call's arguments.
runtime::LruCache<language::CheckedProgram>& checked_programs() {
  return runtime::made_once(
      [] { return runtime::LruCache<language::CheckedProgram>(kPlanCacheCapacity); });
}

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

std::size_t weight_of(const language::Syntax& syntax) {
  constexpr std::size_t kNodesPerStep = 32;
  const std::size_t size = syntax.operands + syntax.operations + syntax.key.size() / kNodesPerStep;
  return std::clamp<std::size_t>(size / kNodesPerStep, 1, kPlanCacheCapacity / 4);
}

/// A cached plan may be dropped and made again, and the same call must still give the same bits.
void refuse_tuning(const Options& options) {
  if (options.tune) core::fail(ErrorCode::invalid_argument, "only plan takes the option 'tune'");
}

std::vector<Tensor> run_by_name(const language::Syntax& syntax, std::span<const Argument> arguments,
                                const Options& options, const Engine& engine) {
  Key key;
  key.add(syntax.key);
  key.add(arguments);
  key.add(options);
  auto checked = checked_programs().find(key.bytes());
  if (!checked) {
    check_program_options(options);
    refuse_tuning(options);
    checked = std::make_shared<const language::CheckedProgram>(
        language::check_program(syntax, arguments, options.strict));
    checked_programs().insert(std::string(key.bytes()), checked, weight_of(syntax));
  }

  const BoundCall bound(*checked, arguments);
  key.add(bound.call());
  key.add(engine);
  auto executable = cache().find(key.bytes());
  if (!executable) {
    executable = compile_program(checked->program, bound.call(), options.memory_limit, engine);
    cache().insert(std::string(key.bytes()), executable, weight_of(*executable, key.bytes()));
  }
  return bound.run(*executable);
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
  refuse_tuning(options);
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

std::shared_ptr<const language::Syntax> find_or_parse_program(std::string_view text) {
  if (auto found = parsed_programs().find(text)) return found;
  const auto made = std::make_shared<language::Syntax>(language::parse_program(text));
  parsed_programs().insert(std::string(text), made, weight_of(*made));
  return made;
}

std::vector<Tensor> run_program(const Program& program, std::span<const Argument> arguments,
                                const Options& options, const Engine& engine) {
  if (!options.out) return run_by_name(program.syntax(), arguments, options, engine);
  return run_by_name(program.syntax(), with_out(program, arguments, *options.out), options, engine);
}

}  // namespace einsmith::api
