#include "blas/kernels/cache.h"

#include <utility>

#include "blas/shortage.h"
#include "blas/tuning.h"
#include "core/fields.h"
#include "cpu/executable.h"
#include "runtime/cache_check.h"
#include "runtime/float_mode.h"

namespace einsmith::blas {

// Two threads may both add a variant, which does no harm.
const cpu::Kernel* KernelTable::add(std::uint64_t key, Emit emit) {
  return unless_out_of_memory([&] {
    const runtime::DefaultFloatMode mode;
    const cpu::Target& target = kernel_target();
    const bool checks = runtime::checks_caches();
    Bucket& bucket = checks ? checked_ : buckets_[bucket_of(key)];
    if (const Entry* const known = find_in(bucket, key)) {
      if (checks && known->function != core::bytes_of_fields(emit(key))) {
        runtime::report_stale("a BLAS kernel");
      }
      return known->kernel.get();
    }
    // This throws while no page can be had. The target would give an interpreter, to keep for ever.
    if (!target.language.empty()) static_cast<void>(cpu::host_allows_generated_code());
    cpu::ir::Function function = emit(key);
    std::string text = checks ? core::bytes_of_fields(function) : std::string();
    auto* entry =
        new Entry{key, bucket.load(), target.compile(std::move(function)), std::move(text)};
    while (!bucket.compare_exchange_weak(entry->next, entry)) {
    }
    return entry->kernel.get();
  });
}

}  // namespace einsmith::blas
