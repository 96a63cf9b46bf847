#pragma once

#include <einsmith/path.h>

#include <string>

namespace einsmith::api {

/// The text that `numpy.einsum_path` gives for a path of pairs, with flops counted as it does.
std::string report_path(const Network& network, const Path& path);

}  // namespace einsmith::api
