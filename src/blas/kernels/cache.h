#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

#include "cpu/target.h"

namespace einsmith::blas {

/// The kernels of one kind, each made on first use and kept for ever: no size or stride is part of
/// a variant, so there are only so many. It takes no lock, and so survives a fork.
class KernelTable {
 public:
  /// Null if there is none yet.
  [[nodiscard]] const cpu::Kernel* find(std::uint64_t key) const {
    for (const Entry* entry = buckets_[bucket_of(key)].load(std::memory_order_acquire);
         entry != nullptr; entry = entry->next) {
      if (entry->key == key) return entry->kernel.get();
    }
    return nullptr;
  }

  const cpu::Kernel* add(std::uint64_t key, cpu::ir::Function function);

 private:
  struct Entry {
    std::uint64_t key;
    const Entry* next;
    std::shared_ptr<const cpu::Kernel> kernel;
  };

  static constexpr int kBucketBits = 11;
  static constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

  static std::size_t bucket_of(std::uint64_t key) {
    return key * kGoldenRatio >> (64 - kBucketBits);
  }

  std::array<std::atomic<const Entry*>, 1 << kBucketBits> buckets_{};
};

/// A `Variant` has `key()`, `emit()` and a struct `Arguments`.
template <class Variant>
[[gnu::always_inline]] inline const cpu::Kernel& kernel_for(const Variant& variant) {
  static constinit KernelTable table;
  const std::uint64_t key = variant.key();
  const cpu::Kernel* const known = table.find(key);
  if (known != nullptr) [[likely]]
    return *known;
  return *table.add(key, Variant(variant).emit());
}

template <class Arguments>
void run_kernel(const cpu::Kernel& kernel, const Arguments& arguments) {
  kernel.run(reinterpret_cast<const std::int64_t*>(&arguments));
}

template <class Variant>
[[gnu::always_inline]] inline void run_variant(const Variant& variant,
                                               const typename Variant::Arguments& arguments) {
  run_kernel(kernel_for(variant), arguments);
}

}  // namespace einsmith::blas
