#include "gpu/cuda/toolkit.h"

#include <cstdlib>
#include <utility>
#include <vector>

#include "core/message.h"

namespace einsmith::gpu::cuda {

Library load_from_toolkit(std::string what, std::string_view stem, int newest) {
  constexpr int kOldest = 12;
  std::vector<std::string> names;
  for (int version = newest; version >= kOldest; --version) {
    names.push_back(core::concat("lib", stem, ".so.", version));
  }
  std::vector<std::string> folders;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    const char* home = std::getenv(variable);
    if (home == nullptr || *home == '\0') continue;
    for (const char* folder : {"/lib64", "/lib"}) folders.push_back(core::concat(home, folder));
  }
  folders.emplace_back("/usr/local/cuda/lib64");
  return {std::move(what), names, folders};
}

}  // namespace einsmith::gpu::cuda
