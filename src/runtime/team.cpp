#include "runtime/team.h"

#include <atomic>
#include <cfenv>
#include <chrono>
#include <exception>

#include "runtime/interrupt.h"
#include "runtime/pool.h"

namespace einsmith::runtime {
namespace {

// How long the caller waits for its helpers before it looks for an interrupt again.
constexpr std::chrono::milliseconds kPatience{10};

/// The pool threads' side of a call.
class Helpers final : public Pool::Job, public Member {
 public:
  explicit Helpers(const std::function<void(Member&)>& work) : work_(work) {}

  /// Helpers must round and flush subnormals as the caller does, or the result would depend on
  /// which thread took which task.
  void copy_float_environment() { std::fegetenv(&float_environment_); }

  void help() noexcept override {
    std::fesetenv(&float_environment_);
    try {
      work_(*this);
    } catch (...) {
      if (!stop_.exchange(true)) error_ = std::current_exception();
    }
  }

  bool stopped() override { return stop_.load(std::memory_order_relaxed); }
  void stop() { stop_ = true; }
  [[nodiscard]] const std::exception_ptr& error() const { return error_; }

 private:
  const std::function<void(Member&)>& work_;
  std::atomic<bool> stop_{false};
  std::exception_ptr error_;
  std::fenv_t float_environment_{};
};

/// The calling thread's side. However it is unwound, no helper outlives it.
class Caller final : public Member {
 public:
  Caller(int threads, const std::function<void(Member&)>& work) : helpers_(work) {
    if (threads <= 1) return;
    helpers_.copy_float_environment();
    pool_ = Pool::instance();
    if (pool_ != nullptr) table_ = pool_->offer(helpers_, threads - 1);
  }

  ~Caller() override {
    if (table_ == nullptr) return;
    helpers_.stop();
    while (!helpers_left()) {
    }
  }

  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;

  bool stopped() override {
    if (helpers_.stopped()) return true;
    if (interrupt_requested() || helpers_lost()) helpers_.stop();
    return helpers_.stopped();
  }

  void finish() {
    while (!helpers_left()) stopped();
    if (helpers_.error()) std::rethrow_exception(helpers_.error());
    if (helpers_.stopped()) throw_interrupted();
  }

 private:
  /// If the interrupt hook forks, the child has none of the threads that took tasks.
  [[nodiscard]] bool helpers_lost() const { return table_ != nullptr && !pool_->is_current(); }

  bool helpers_left() {
    if (table_ != nullptr && (helpers_lost() || pool_->close(*table_, kPatience))) table_ = nullptr;
    return table_ == nullptr;
  }

  Helpers helpers_;
  Pool* pool_ = nullptr;
  Pool::Table* table_ = nullptr;
};

}  // namespace

void run_team(int threads, const std::function<void(Member&)>& work) {
  Caller caller(threads, work);
  work(caller);
  caller.finish();
}

}  // namespace einsmith::runtime
