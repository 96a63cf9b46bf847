#pragma once

// The objects behind TAPP's integers, and its errors.

#include <einsmith/error.h>
#include <tapp.h>

#include <map>
#include <memory>
#include <string>

namespace einsmith::tapp {

struct Object {
  virtual ~Object() = default;

  std::map<TAPP_key, void*> attributes;
};

[[noreturn]] void refuse(const std::string& message);

template <class T>
T& not_null(T* pointer, const char* name) {
  if (pointer == nullptr) refuse(std::string(name) + " is a null pointer");
  return *pointer;
}

/// Numbers are never used again, so one that is stale is refused.
std::intptr_t add(std::shared_ptr<Object> object);
void remove(std::intptr_t number);
/// Null if there is none.
std::shared_ptr<Object> find_any(std::intptr_t number);

template <class Kind>
std::shared_ptr<Kind> find(std::intptr_t number, const char* name) {
  std::shared_ptr<Kind> object = std::dynamic_pointer_cast<Kind>(find_any(number));
  if (object) return object;
  refuse(std::string(name) + " is " + std::to_string(number) +
         ", which is no live object of its kind");
}

/// Keeps the message for `TAPP_explain_error`.
TAPP_error code_of_current_exception() noexcept;

template <class Work>
TAPP_error guarded(const Work& work) {
  try {
    work();
    return 0;
  } catch (const std::exception&) {
    return code_of_current_exception();
  }
}

}  // namespace einsmith::tapp
