#pragma once

#include <functional>

namespace einsmith::python {

/// Runs `work`, which must not touch Python objects, while other Python threads go on. Signal
/// handlers still run; if one raises, as that of Ctrl-C does, the work stops and that is thrown.
void run_without_gil(const std::function<void()>& work);

}  // namespace einsmith::python
