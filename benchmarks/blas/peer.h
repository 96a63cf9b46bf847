#pragma once

#include <dlfcn.h>

#include <complex>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace bench {

/// A shared library with Fortran's BLAS symbols, which may have a prefix.
class Library {
 public:
  explicit Library(const char* path) : handle_(dlopen(path, RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) throw std::runtime_error(dlerror());
  }

  [[nodiscard]] void* find(const std::string& name) const {
    for (const char* prefix : {"", "scipy_"}) {
      if (void* symbol = dlsym(handle_, (prefix + name + "_").c_str())) return symbol;
    }
    throw std::runtime_error("a library lacks " + name);
  }

 private:
  void* handle_;
};

/// Calls a Fortran routine: pointers go as they are, and all else by its address.
template <class... Arguments>
void call(void* routine, const Arguments&... arguments) {
  const auto address = [](const auto& argument) -> const void* {
    if constexpr (std::is_pointer_v<std::decay_t<decltype(argument)>>) {
      return argument;
    } else {
      return &argument;
    }
  };
  reinterpret_cast<void (*)(decltype(address(arguments))...)>(routine)(address(arguments)...);
}

}  // namespace bench
