// The kernels' one source. Each is a plain function of a task and a thread's number, and no thread
// waits for another. So it runs on a GPU through NVRTC, and in a loop on the CPU, where tests and
// sanitizers can reach it.
#pragma once

#include "cuda/jpeg_kernels.h"
#include "cuda/op_kernels.h"

namespace tfreel::cuda {

// Groups of threads are dealt out by each task's size, so that one large photo holds nothing up.
template <void kKernel(const Context&, int)>
void run_thread(uint8_t* memory, uint32_t first_task, uint32_t count, uint32_t group,
                uint32_t thread) {
  const Task* tasks = reinterpret_cast<const Task*>(memory + first_task);
  uint32_t low = 0;
  for (uint32_t high = count; high - low > 1;) {
    const uint32_t middle = (low + high) / 2;
    (tasks[middle].first_group <= group ? low : high) = middle;
  }
  const uint32_t number = (group - tasks[low].first_group) * kGroupSize + thread;
  const Context context{memory, tasks[low]};
  // Once a row is given up, its later kernels would read what was never written.
  if (number >= context.task.threads || context.has_given_up()) return;
  kKernel(context, static_cast<int>(number));
}

}  // namespace tfreel::cuda

#ifdef __CUDACC_RTC__
#define TFREEL_ENTRY(name)                                                              \
  extern "C" __global__ void __launch_bounds__(tfreel::cuda::kGroupSize)                \
      name(uint8_t* memory, uint32_t first_task, uint32_t count) {                      \
    tfreel::cuda::run_thread<tfreel::cuda::name>(memory, first_task, count, blockIdx.x, \
                                                 threadIdx.x);                          \
  }
TFREEL_KERNELS(TFREEL_ENTRY)
#endif
