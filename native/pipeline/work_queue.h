// Hands chunks of jobs to threads. The threads are the caller's: they stay inside serve(), and so
// need no interpreter lock, until a job needs more than the core can do.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <set>

#include "pipeline/job.h"

namespace tfreel {

class WorkQueue {
 public:
  // The job's outputs must stay alive until it is done or every thread has left serve().
  void submit(int64_t ticket, std::shared_ptr<Job> job, size_t chunk_rows, bool always_report);

  // Works until a job completes that has failed or spilled rows or asked to be reported, and
  // returns its ticket. Returns nothing once the queue is closed.
  std::optional<int64_t> serve(Workspace& workspace);

  bool is_finished(int64_t ticket);
  bool wait(int64_t ticket, std::chrono::milliseconds patience);
  void close();

 private:
  struct Entry {
    int64_t ticket;
    std::shared_ptr<Job> job;
    size_t chunk_rows;
    bool always_report;
    size_t taken = 0, done = 0;
    bool is_expected = false;
  };
  bool expect_ahead(std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable has_work_, has_finished_;
  std::deque<std::shared_ptr<Entry>> waiting_;
  std::set<int64_t> unfinished_;
  std::optional<int64_t> awaited_;
  int jobs_to_expect_ = 0;
  bool closed_ = false;
};

}  // namespace tfreel
