#include <einsmith/plan.h>

#include <string>
#include <vector>

#include "api/call.h"
#include "api/compile.h"
#include "api/key.h"
#include "core/message.h"
#include "runtime/lru_cache.h"

namespace einsmith {
namespace api {

struct PlanState {
  static constexpr std::size_t kLayoutsKept = 16;

  PlanState(language::Subscripts labels, const Call& call, const Options& options)
      : subscripts(std::move(labels)),
        settings(call, options),
        first(compile(subscripts, call, settings, first_engine)) {
    settings.optimize = first->plan().path;
    for (const Tensor& operand : call.operands) {
      operands.push_back(Tensor::placeholder(operand.shape(), operand.dtype()));
    }
    Key key;
    key.add(call);
    key.add(first_engine);
    first_key = key.bytes();
  }

  [[nodiscard]] Tensor run(const Call& call) const {
    const Engine engine;
    Key key;
    key.add(call);
    key.add(engine);
    if (key.bytes() == first_key) return first->run(call);
    std::shared_ptr<const Executable> executable = others.find(key.bytes());
    if (!executable) {
      check_types(call.operands);
      executable = compile(subscripts, call, settings, engine);
      others.insert(std::string(key.bytes()), executable);
    }
    return executable->run(call);
  }

  void check_types(std::span<const Tensor> given) const {
    if (given.size() != operands.size()) {
      core::fail(ErrorCode::invalid_argument, "it was made for ",
                 core::counted(operands.size(), "operand", "operands"), ", but the call has ",
                 given.size());
    }
    for (std::size_t n = 0; n < given.size(); ++n) {
      if (given[n].shape() != operands[n].shape()) {
        core::fail(ErrorCode::shape, "operand ", n, " has shape ", given[n].shape(),
                   ", but was planned with shape ", operands[n].shape());
      }
      if (given[n].dtype() != operands[n].dtype()) {
        core::fail(ErrorCode::dtype, "operand ", n, " is ", given[n].dtype(),
                   ", but was planned as ", operands[n].dtype());
      }
    }
  }

  Engine first_engine;
  language::Subscripts subscripts;
  Settings settings;
  std::vector<Tensor> operands;  // placeholders
  std::shared_ptr<const Executable> first;
  std::string first_key;
  mutable runtime::LruCache<Executable> others{kLayoutsKept};
};

}  // namespace api

Tensor Plan::operator()(std::span<const Tensor> operands) const {
  return api::named("plan", [&] { return state_->run({operands, nullptr}); });
}

Tensor Plan::operator()(std::span<const Tensor> operands, const Tensor& out) const {
  return api::named("plan", [&] { return state_->run({operands, &out}); });
}

std::string Plan::explain() const {
  return core::concat("target: ", state_->first_engine.target->name, ", up to ",
                      core::counted(state_->first_engine.threads, "thread", "threads"), "\n",
                      state_->first->explain());
}

const Path& Plan::path() const { return state_->first->plan().path; }

double Plan::flops() const { return state_->first->flops(); }

std::int64_t Plan::workspace_bytes() const { return state_->first->workspace_bytes(); }

const Dims& Plan::shape() const { return state_->first->plan().result.shape; }

DType Plan::dtype() const { return state_->settings.compute; }

Plan plan(std::string_view subscripts, std::span<const Tensor> operands, const Options& options) {
  return api::named("plan", [&] {
    return Plan(std::make_shared<const api::PlanState>(language::parse_subscripts(subscripts),
                                                       api::Call(operands, options), options));
  });
}

Plan plan(const Sublists& subscripts, std::span<const Tensor> operands, const Options& options) {
  return api::named("plan", [&] {
    return Plan(std::make_shared<const api::PlanState>(language::Subscripts{subscripts},
                                                       api::Call(operands, options), options));
  });
}

Plan plan(std::string_view subscripts, const std::vector<Dims>& shapes, DType dtype,
          const Options& options) {
  std::vector<Tensor> operands;
  api::named("plan", [&] {
    for (const Dims& shape : shapes) operands.push_back(Tensor::placeholder(shape, dtype));
  });
  return plan(subscripts, operands, options);
}

}  // namespace einsmith
