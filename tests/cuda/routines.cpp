// cuBLAS's routines. Each passes its arguments on to the CPU's routine of the same name.

#include <einsmith/blas.h>

#include "blas/device/cublas_table.h"
#include "simulator.h"

esblasHandle_t catch_up(void* handle);

namespace {

template <auto kRoutine>
struct Forwarded;

template <class... Parameters, esblasStatus_t (*kRoutine)(esblasHandle_t, Parameters...)>
struct Forwarded<kRoutine> {
  static esblasStatus_t call(void* handle, Parameters... arguments) {
    const std::lock_guard guard(einsmith::simulator::lock());
    return kRoutine(catch_up(handle), arguments...);
  }
};

}  // namespace

// The loader asks `find_<Name>` for each symbol's address, which spares listing its parameters.
#define FORWARD(routine, dtype, Name)                              \
  extern "C" void* find_##Name() {                                 \
    return reinterpret_cast<void*>(Forwarded<esblas##Name>::call); \
  }                                                                \
  extern "C" __attribute__((ifunc("find_" #Name))) void cublas##Name();
#pragma GCC diagnostic ignored "-Wpragmas"
#pragma GCC diagnostic ignored "-Wunknown-warning-option"
#pragma GCC diagnostic ignored "-Wattribute-alias"
EINSMITH_CUBLAS_ROUTINES(FORWARD)
