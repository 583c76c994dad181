#include "pipeline/work_queue.h"

namespace tfreel {

void WorkQueue::submit(int64_t ticket, std::shared_ptr<Job> job, size_t chunk_rows,
                       bool always_report) {
  {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(std::make_shared<Entry>(
        Entry{ticket, std::move(job), std::max<size_t>(chunk_rows, 1), always_report}));
    unfinished_.insert(ticket);
  }
  has_work_.notify_all();
}

// Announcing a read costs about as much as a small warm read, so it is done only for a while after
// a job has met a cold cache.
bool WorkQueue::expect_ahead(std::unique_lock<std::mutex>& lock) {
  if (jobs_to_expect_ <= 0) return false;
  for (const auto& entry : waiting_) {
    if (entry->is_expected) continue;
    entry->is_expected = true;
    --jobs_to_expect_;
    const std::shared_ptr<Job> job = entry->job;
    lock.unlock();
    job->expect_reads();
    lock.lock();
    return true;
  }
  return false;
}

std::optional<int64_t> WorkQueue::serve(Workspace& workspace) {
  constexpr int kColdJobs = 64;
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [&] { return closed_ || !waiting_.empty(); });
    if (closed_) return {};
    if (expect_ahead(lock)) continue;
    const std::shared_ptr<Entry> entry = waiting_.front();
    Job& job = *entry->job;
    const size_t begin = entry->taken, end = std::min(begin + entry->chunk_rows, job.rows.size());
    entry->taken = end;
    if (end == job.rows.size()) waiting_.pop_front();

    lock.unlock();
    job.run(begin, end, workspace);
    lock.lock();

    if (job.is_cold()) jobs_to_expect_ = kColdJobs;
    entry->done += end - begin;
    if (entry->done < job.rows.size()) continue;
    unfinished_.erase(entry->ticket);
    if (awaited_ == entry->ticket) has_finished_.notify_all();
    if (entry->always_report || job.failures || job.spills) return entry->ticket;
  }
}

bool WorkQueue::is_finished(int64_t ticket) {
  const std::lock_guard lock(mutex_);
  return !unfinished_.contains(ticket);
}

bool WorkQueue::wait(int64_t ticket, std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  awaited_ = ticket;
  return has_finished_.wait_for(lock, patience, [&] { return !unfinished_.contains(ticket); });
}

void WorkQueue::close() {
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
  }
  has_work_.notify_all();
}

}  // namespace tfreel
