#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace einsmith::runtime {

/// Runs jobs one at a time and in order, on a thread that the first job starts. Any thread may call
/// it, its own jobs too. Waiting heeds the caller's `InterruptScope`. A forked child finds it
/// empty: the jobs that it held remain the parent's.
class JobQueue {
 public:
  enum class Refusal : std::uint8_t { closed, cancelled };

  /// Exactly one of the two is called, with no lock held, and then the job is destroyed.
  class Job {
   public:
    virtual ~Job() = default;
    virtual void run() noexcept = 0;
    virtual void refuse(Refusal why) noexcept = 0;
  };

  /// `capacity` bounds the jobs that wait; the one that runs is not counted.
  explicit JobQueue(std::size_t capacity);
  /// Closes it, deaf to interrupts.
  ~JobQueue();
  JobQueue(const JobQueue&) = delete;
  JobQueue& operator=(const JobQueue&) = delete;

  /// Waits for room, unless it is called from one of the jobs, where none could come. If it throws,
  /// the job is destroyed without a call.
  void post(std::unique_ptr<Job> job);

  /// Waits until the jobs posted so far are destroyed. Throws if it is called from one of them.
  void synchronize();

  /// Refuses all further jobs, and waits for the others, unless it is called from one of them.
  /// `cancel` also refuses those that wait, and interrupts the one that runs.
  void close(bool cancel);

 private:
  class Worker;

  std::shared_ptr<Worker> worker();

  std::shared_ptr<Worker> worker_;  // its thread shares it, so that a job may destroy the queue
};

}  // namespace einsmith::runtime
