#pragma once

/// Marks what stays visible when the library is linked into a shared one; the rest is hidden.
#define EINSMITH_EXPORT __attribute__((visibility("default")))
