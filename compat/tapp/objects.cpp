#include "objects.h"

#include <array>
#include <cstdio>
#include <mutex>
#include <new>
#include <string_view>
#include <utility>

namespace einsmith::tapp {
namespace {

struct Table {
  std::mutex mutex;
  std::map<std::intptr_t, std::shared_ptr<Object>> objects;
  std::intptr_t last = 0;
};

Table& table() {
  static auto& kept = *new Table;  // never destroyed, since threads may still be calling at exit
  return kept;
}

constexpr std::array<const char*, 6> kMeanings = {
    "success",       "an argument is not valid", "extents or labels do not agree",
    "out of memory", "a limit was passed",       "the call failed"};

// Not a string, so that running out of memory can be reported.
constinit thread_local std::array<char, 512> last_message = {};
constinit thread_local TAPP_error last_code = 0;

TAPP_error failed(TAPP_error code, std::string_view message) {
  message = message.substr(0, message.find(", at line"));  // the program is not the caller's
  std::snprintf(last_message.data(), last_message.size(), "%.*s", static_cast<int>(message.size()),
                message.data());
  return last_code = code;
}

TAPP_error code_for(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument:
    case ErrorCode::dtype:
      return 1;
    case ErrorCode::shape:
      return 2;
    case ErrorCode::out_of_memory:
      return 3;
    case ErrorCode::limit:
      return 4;
    default:
      return 5;
  }
}

}  // namespace

void refuse(const std::string& message) { throw Error(ErrorCode::invalid_argument, message); }

std::intptr_t add(std::shared_ptr<Object> object) {
  const std::lock_guard lock(table().mutex);
  table().objects.emplace(table().last + 1, std::move(object));
  return ++table().last;
}

void remove(std::intptr_t number) {
  const std::lock_guard lock(table().mutex);
  table().objects.erase(number);
}

std::shared_ptr<Object> find_any(std::intptr_t number) {
  const std::lock_guard lock(table().mutex);
  const auto found = table().objects.find(number);
  return found == table().objects.end() ? nullptr : found->second;
}

TAPP_error code_of_current_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return failed(code_for(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return failed(code_for(ErrorCode::out_of_memory), "out of memory");
  } catch (const std::exception& error) {
    return failed(code_for(ErrorCode::internal), error.what());
  }
}

}  // namespace einsmith::tapp

using namespace einsmith::tapp;

bool TAPP_check_success(TAPP_error error) { return error == 0; }

size_t TAPP_explain_error(TAPP_error error, size_t room, char* message) {
  const std::string_view text = error != 0 && error == last_code ? last_message.data()
                                : error >= 0 && error < std::ssize(kMeanings)
                                    ? kMeanings[error]
                                    : "no error has this code";
  if (room == 0 || message == nullptr) return text.size();
  const std::size_t length = text.copy(message, room - 1);
  message[length] = '\0';
  return length;
}

TAPP_error TAPP_attr_set(TAPP_attr object, TAPP_key key, void* value) {
  return guarded([&] { find<Object>(object, "the object")->attributes[key] = value; });
}

TAPP_error TAPP_attr_get(TAPP_attr object, TAPP_key key, void** value) {
  return guarded([&] {
    const std::shared_ptr<Object> own = find<Object>(object, "the object");
    const auto found = own->attributes.find(key);
    not_null(value, "value") = found == own->attributes.end() ? nullptr : found->second;
  });
}

TAPP_error TAPP_attr_clear(TAPP_attr object, TAPP_key key) {
  return guarded([&] { find<Object>(object, "the object")->attributes.erase(key); });
}
