#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <new>
#include <string>

#include "blas/kernels/variant.h"
#include "cpu/target.h"

namespace einsmith::blas {

/// The kernels of one kind, each made on first use and kept for ever: no size or stride is part of
/// a variant, so there are only so many. It takes no lock, and so survives a fork.
class KernelTable {
 public:
  using Emit = cpu::ir::Function (*)(std::uint64_t key);

  /// Null if there is none yet.
  [[nodiscard]] const cpu::Kernel* find(std::uint64_t key) const {
    const Entry* const entry = find_in(buckets_[bucket_of(key)], key);
    return entry != nullptr ? entry->kernel.get() : nullptr;
  }

  /// Null if there is no memory to make it.
  const cpu::Kernel* add(std::uint64_t key, Emit emit);

 private:
  struct Entry {
    std::uint64_t key;
    const Entry* next;
    std::shared_ptr<const cpu::Kernel> kernel;
    std::string function;  // only if caches are checked
  };
  using Bucket = std::atomic<const Entry*>;

  static constexpr int kBucketBits = 11;
  static constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

  static std::size_t bucket_of(std::uint64_t key) {
    return key * kGoldenRatio >> (64 - kBucketBits);
  }

  static const Entry* find_in(const Bucket& bucket, std::uint64_t key) {
    const Entry* entry = bucket.load(std::memory_order_acquire);
    while (entry != nullptr && entry->key != key) entry = entry->next;
    return entry;
  }

  std::array<Bucket, 1 << kBucketBits> buckets_{};
  /// Where caches are checked, all entries go here. So `find` misses, and `add` sees each hit.
  Bucket checked_{};
};

/// A variant, ready to run. A `Variant` has `emit()` and a struct `Arguments`. If it also has
/// `run_plainly(arguments)`, that serves when there is no memory for its kernel.
template <class Variant>
class KernelOf {
 public:
  using Arguments = typename Variant::Arguments;

  KernelOf() = default;
  [[gnu::always_inline]] explicit KernelOf(const Variant& variant)
      : key_(key_of(variant)), kernel_(table.find(key_)) {
    if (kernel_ == nullptr) [[unlikely]]
      kernel_ = table.add(key_, emit);
  }

  [[gnu::always_inline]] void run(const Arguments& arguments) const {
    if (kernel_ == nullptr) [[unlikely]]
      return run_without_memory(key_, arguments);
    try {
      kernel_->run(reinterpret_cast<const std::int64_t*>(&arguments));
    } catch (const std::bad_alloc&) {
      run_without_memory(key_, arguments);  // the interpreter had no room for its registers
    }
  }

 private:
  // The maker sees the key and nothing else, so no field can be left out of it.
  static cpu::ir::Function emit(std::uint64_t key) { return variant_of<Variant>(key).emit(); }

  [[gnu::noinline, gnu::cold]] static void run_without_memory(std::uint64_t key,
                                                              const Arguments& arguments) {
    if constexpr (requires(Variant variant) { variant.run_plainly(arguments); }) {
      variant_of<Variant>(key).run_plainly(arguments);
    } else {
      throw std::bad_alloc();
    }
  }

  static constinit inline KernelTable table;

  std::uint64_t key_ = 0;
  const cpu::Kernel* kernel_ = nullptr;
};

template <class Variant>
[[gnu::always_inline]] inline void run_variant(const Variant& variant,
                                               const typename Variant::Arguments& arguments) {
  KernelOf<Variant>(variant).run(arguments);
}

}  // namespace einsmith::blas
