#pragma once

#include <string>

#include "gpu/cuda/api.h"
#include "gpu/library.h"

namespace einsmith::gpu::cuda {

class Nvrtc {
 public:
  struct Compiled {
    std::string image;  // for the driver to load
    std::string log;
  };

  /// Throws if no version up to `newest` is installed.
  explicit Nvrtc(int newest);

  /// `capability` is such as 90. The log has what ptxas says of registers.
  [[nodiscard]] Compiled compile(const std::string& source, int capability) const;

 private:
  [[nodiscard]] Compiled compile(const std::string& source, int capability, int resident) const;
  void check(int status, const char* call) const;

  Library library;
  EINSMITH_NVRTC_FUNCTIONS(EINSMITH_LOADED)
};

}  // namespace einsmith::gpu::cuda
