#include "gpu/cuda/nvrtc.h"

#include <array>
#include <memory>

#include "core/message.h"
#include "gpu/cuda/toolkit.h"
#include "gpu/tuning.h"

namespace einsmith::gpu::cuda {

Nvrtc::Nvrtc(int newest) : library(load_from_toolkit("NVRTC", "nvrtc", newest)) {}

void Nvrtc::check(int status, const char* call) const {
  if (status != 0) core::fail(ErrorCode::device, call, " failed: ", nvrtcGetErrorString(status));
}

// Two groups on a multiprocessor hide each other's waiting, but not at the price of a spill.
Nvrtc::Compiled Nvrtc::compile(const std::string& source, int capability) const {
  Compiled lean = compile(source, capability, tuning::kResidentProductGroups);
  const bool spills = lean.log.find("bytes spill stores") != std::string::npos &&
                      lean.log.find(" 0 bytes spill stores") == std::string::npos;
  return spills ? compile(source, capability, 1) : lean;
}

Nvrtc::Compiled Nvrtc::compile(const std::string& source, int capability, int resident) const {
  Handle program = nullptr;
  check(nvrtcCreateProgram(&program, source.c_str(), "einsmith.cu", 0, nullptr, nullptr),
        "nvrtcCreateProgram");
  const std::unique_ptr<Handle, decltype(nvrtcDestroyProgram)> owner(&program, nvrtcDestroyProgram);
  const auto compile_for = [&](const std::string& architecture) {
    const std::string company = core::concat("-DRESIDENT=", resident);
    // Kernels say where to fuse a multiplication and an addition, as they do on the CPU.
    const std::array options = {architecture.c_str(), company.c_str(), "--fmad=false",
                                "--disable-warnings", "--ptxas-options=-v"};
    return nvrtcCompileProgram(program, options.size(), options.data());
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
