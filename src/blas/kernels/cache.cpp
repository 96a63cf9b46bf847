#include "blas/kernels/cache.h"

#include <utility>

namespace einsmith::blas {

// Two threads may both add a variant, which does no harm.
const cpu::Kernel* KernelTable::add(std::uint64_t key, cpu::ir::Function function) {
  std::atomic<const Entry*>& bucket = buckets_[bucket_of(key)];
  auto* entry = new Entry{key, bucket.load(), cpu::default_target().compile(std::move(function))};
  while (!bucket.compare_exchange_weak(entry->next, entry)) {
  }
  return entry->kernel.get();
}

}  // namespace einsmith::blas
