#include "runtime/job_queue.h"

#include <einsmith/error.h>
#include <einsmith/threads.h>
#include <pthread.h>

#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "core/message.h"
#include "runtime/fork_safe_mutex.h"
#include "runtime/interrupt.h"
#include "runtime/thread.h"

namespace einsmith::runtime {
namespace {

// How long a caller waits before it looks for an interrupt again.
constexpr std::chrono::milliseconds kQueuePatience{20};

}  // namespace

class JobQueue::Worker : public std::enable_shared_from_this<Worker> {
 public:
  Worker(std::size_t capacity, bool closed) : capacity_(capacity), closed_(closed) {}

  [[nodiscard]] bool is_inherited() const { return forks_at_start_ != fork_count(); }

  /// It takes no lock, since a thread that a forked child lacks may hold it.
  [[nodiscard]] std::shared_ptr<Worker> successor() const {
    return std::make_shared<Worker>(capacity_, closed_);
  }

  void post(std::unique_ptr<Job> job) {
    Entry entry{std::move(job)};
    std::fegetenv(&entry.float_environment);
    std::unique_lock lock(mutex_);
    wait(lock, has_room_, [&] { return closed_ || waiting_.size() < capacity_ || is_caller(); });
    if (closed_) {
      lock.unlock();
      entry.job->refuse(Refusal::closed);
      return;
    }
    if (thread_ == std::thread::id()) start();
    waiting_.push_back(std::move(entry));
    ++posted_;
    lock.unlock();
    has_work_.notify_one();
  }

  void synchronize() {
    std::unique_lock lock(mutex_);
    if (is_caller()) {
      core::fail(ErrorCode::invalid_argument,
                 "a job or its callback cannot wait for its own queue");
    }
    wait_for_posted(lock);
  }

  void close(bool cancel) {
    std::unique_lock lock(mutex_);
    closed_ = true;
    if (cancel) cancelled_ = true;
    has_work_.notify_one();
    has_room_.notify_all();
    if (!is_caller()) wait_for_posted(lock);
  }

 private:
  struct Entry {
    std::unique_ptr<Job> job;
    std::fenv_t float_environment{};  // the sender's, so that the job gives the bits that it would
  };

  [[nodiscard]] bool is_caller() const { return thread_ == std::this_thread::get_id(); }

  template <class Predicate>
  void wait(std::unique_lock<std::mutex>& lock, std::condition_variable& change, Predicate ready) {
    while (!change.wait_for(lock, kQueuePatience, ready)) {
      lock.unlock();  // the hook may use this queue, or fork
      if (interrupt_requested() || is_inherited()) {
        core::fail(ErrorCode::interrupted, "interrupted while waiting; earlier jobs go on");
      }
      lock.lock();
    }
  }

  void wait_for_posted(std::unique_lock<std::mutex>& lock) {
    wait(lock, has_finished_, [this, goal = posted_] { return finished_ >= goal; });
  }

  void start() {
    try {
      thread_ = start_thread([self = shared_from_this()] { self->serve(); });
    } catch (const std::system_error& error) {
      core::fail(ErrorCode::out_of_memory, "cannot start the queue's thread: ", error.what());
    }
  }

  void serve() {
    pthread_setname_np(pthread_self(), "einsmith queue");
    const InterruptScope scope([this] { return cancelled_.load(); });
    std::unique_lock lock(mutex_);
    for (;;) {
      has_work_.wait(lock, [&] { return closed_ || !waiting_.empty(); });
      if (waiting_.empty()) break;
      Entry entry = std::move(waiting_.front());
      waiting_.pop_front();
      lock.unlock();
      has_room_.notify_one();
      finish(std::move(entry));
      if (is_inherited()) return;  // the job forked, and this is the child
      lock.lock();
      ++finished_;
      has_finished_.notify_all();
    }
    thread_ = {};  // a later thread may get the same id
  }

  void finish(Entry entry) const {
    std::fesetenv(&entry.float_environment);
    if (cancelled_) return entry.job->refuse(Refusal::cancelled);
    entry.job->run();
  }

  const std::size_t capacity_;
  const unsigned forks_at_start_ = fork_count();
  std::atomic<bool> closed_;  // changed under the lock
  std::atomic<bool> cancelled_ = false;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_room_;
  std::condition_variable has_finished_;
  std::deque<Entry> waiting_;
  std::uint64_t posted_ = 0;
  std::uint64_t finished_ = 0;
  std::thread::id thread_;
};

JobQueue::JobQueue(std::size_t capacity) : worker_(std::make_shared<Worker>(capacity, false)) {}

JobQueue::~JobQueue() {
  const InterruptScope deaf(nullptr);
  close(/*cancel=*/false);
}

std::shared_ptr<JobQueue::Worker> JobQueue::worker() {
  const std::lock_guard lock(fork_safe_mutex());
  // The parent's threads never give up their shares, so none of its jobs is destroyed here.
  if (worker_->is_inherited()) worker_ = worker_->successor();
  return worker_;
}

void JobQueue::post(std::unique_ptr<Job> job) { worker()->post(std::move(job)); }

void JobQueue::synchronize() { worker()->synchronize(); }

void JobQueue::close(bool cancel) { worker()->close(cancel); }

}  // namespace einsmith::runtime
