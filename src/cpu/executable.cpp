#include "cpu/executable.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#include "core/message.h"

namespace einsmith::cpu {
namespace {

class MappedKernel final : public Kernel {
 public:
  MappedKernel() = default;
  MappedKernel(const MappedKernel&) = delete;
  MappedKernel& operator=(const MappedKernel&) = delete;
  ~MappedKernel() override {
    if (!pages_.empty()) munmap(pages_.data(), pages_.size());
  }

  bool load(const CodeImage& image) {
    const std::size_t size = image.bytes.size();
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (start == MAP_FAILED) return false;
    pages_ = {static_cast<std::uint8_t*>(start), size};
    code_ = pages_.subspan(image.entry);
    entry_ = reinterpret_cast<decltype(entry_)>(code_.data());
    std::memcpy(start, image.bytes.data(), size);
    __builtin___clear_cache(static_cast<char*>(start), static_cast<char*>(start) + size);
    return mprotect(start, size, PROT_READ | PROT_EXEC) == 0;
  }

  [[nodiscard]] std::span<const std::uint8_t> machine_code() const override { return code_; }

 private:
  std::span<std::uint8_t> pages_;
  std::span<std::uint8_t> code_;
};

}  // namespace

std::shared_ptr<const Kernel> make_executable(const CodeImage& image) {
  auto kernel = std::make_shared<MappedKernel>();
  return kernel->load(image) ? kernel : nullptr;
}

bool host_allows_generated_code() {
  if (make_executable({.bytes = {0}}) != nullptr) return true;
  // The answer is kept for good, and a want of memory may pass.
  if (errno == ENOMEM) core::fail(ErrorCode::out_of_memory, "cannot allocate a page for code");
  return false;
}

}  // namespace einsmith::cpu
