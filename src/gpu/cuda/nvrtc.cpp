#include "gpu/cuda/nvrtc.h"

#include <array>
#include <memory>

#include "core/message.h"
#include "gpu/cuda/toolkit.h"

namespace einsmith::gpu::cuda {

Nvrtc::Nvrtc(int newest) : library(load_from_toolkit("NVRTC", "nvrtc", newest)) {}

void Nvrtc::check(int status, const char* call) const {
  if (status != 0) core::fail(ErrorCode::device, call, " failed: ", nvrtcGetErrorString(status));
}

Nvrtc::Compiled Nvrtc::compile(const std::string& source, int capability, bool reports) const {
  Handle program = nullptr;
  check(nvrtcCreateProgram(&program, source.c_str(), "einsmith.cu", 0, nullptr, nullptr),
        "nvrtcCreateProgram");
  const std::unique_ptr<Handle, decltype(nvrtcDestroyProgram)> owner(&program, nvrtcDestroyProgram);
  const auto compile_for = [&](const std::string& architecture) {
    // Kernels say where to fuse a multiplication and an addition, as they do on the CPU.
    const std::array options = {architecture.c_str(), "--fmad=false", "--ptxas-options=-v"};
    return nvrtcCompileProgram(program, reports ? 3 : 2, options.data());
  };
  const auto fetch = [&](auto get_size, auto get) {
    std::size_t size = 0;
    check(get_size(program, &size), "reading NVRTC's output");
    std::string text(size, '\0');
    check(get(program, text.data()), "reading NVRTC's output");
    return text;
  };

  int status = compile_for(core::concat("--gpu-architecture=sm_", capability));
  // For a device that is newer than NVRTC, the driver finishes the work.
  const bool leaves_ptx = status == NVRTC_ERROR_INVALID_OPTION && capability > 90;
  if (leaves_ptx) status = compile_for("--gpu-architecture=compute_90");
  std::string log = fetch(nvrtcGetProgramLogSize, nvrtcGetProgramLog);
  log.erase(log.find_last_not_of(std::string("\n\0", 2)) + 1);
  if (status != 0) {
    core::fail(ErrorCode::device, "NVRTC could not compile a kernel for sm_", capability, ": ",
               nvrtcGetErrorString(status), "\n", log);
  }
  return {
      leaves_ptx ? fetch(nvrtcGetPTXSize, nvrtcGetPTX) : fetch(nvrtcGetCUBINSize, nvrtcGetCUBIN),
      log};
}

}  // namespace einsmith::gpu::cuda
