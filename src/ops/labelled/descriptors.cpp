#include "ops/labelled/descriptors.h"

#include <einsmith/dispatch.h>

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "api/replies.h"
#include "core/limits.h"
#include "core/message.h"
#include "language/source.h"

namespace einsmith::labelled {
namespace {

using core::concat;
using core::counted;
using core::fail;

/// Latin or Greek. Any other mode is more likely meant as a number.
bool is_letter(std::int32_t mode) {
  const auto within = [mode](std::int32_t first, std::int32_t last) {
    return mode >= first && mode <= last;
  };
  return within('a', 'z') || within('A', 'Z') || within(U'α', U'ω') || within(U'Α', U'Ω');
}

/// With the number too, since the caller may have written either.
std::string describe(std::int32_t mode) {
  return is_letter(mode) ? concat("mode '", spell_mode(mode), "' (", mode, ")")
                         : concat("mode ", mode);
}

std::string spell(const Modes& modes) {
  std::string text;
  for (const std::int32_t mode : modes) text += concat(text.empty() ? "" : ", ", spell_mode(mode));
  return concat("(", text, ")");
}

/// Whether the elements fill a block that starts at `data`, in any order of the axes.
bool is_dense(const Tensor& tensor) {
  for (std::int64_t block = 1; block < tensor.size();) {
    int axis = 0;
    while (axis < tensor.rank() && (tensor.strides()[axis] != block || tensor.shape()[axis] == 1)) {
      ++axis;
    }
    if (axis == tensor.rank()) return false;
    block *= tensor.shape()[axis];
  }
  return true;
}

void check_address(std::string_view name, const Tensor& buffer, std::uint32_t alignment) {
  if (!std::has_single_bit(alignment)) {
    fail(ErrorCode::invalid_argument, "alignment ", alignment, " is not a power of two");
  }
  const std::uintptr_t excess = reinterpret_cast<std::uintptr_t>(buffer.data()) & (alignment - 1);
  if (excess != 0 && buffer.size() > 0) {
    fail(ErrorCode::invalid_argument, "alignment is ", alignment, ", but ", name, " starts ",
         counted(excess, "byte", "bytes"), " past a multiple of that");
  }
}

/// The strides of a layout that is laid over a buffer.
Dims checked_strides(std::string_view name, const OperandSpec& spec) {
  const std::size_t rank = spec.extent.size();
  core::check_limit(name, rank, "modes", core::kMaxRank);
  if (!spec.stride.empty() && spec.stride.size() != rank) {
    fail(ErrorCode::shape, name, " has ", counted(rank, "extent", "extents"), " but ",
         counted(spec.stride.size(), "stride", "strides"));
  }
  if (!is_dense(spec.buf)) {
    fail(ErrorCode::invalid_argument, "the buffer of ", name, " is not dense: it has shape ",
         spec.buf.shape(), " and strides ", spec.buf.strides());
  }
  Dims strides;
  std::int64_t reach = 1;
  bool overflows = false;
  for (std::size_t axis = 0; axis < rank && !overflows; ++axis) {
    const std::int64_t extent = spec.extent[axis];
    const std::int64_t stride = spec.stride.empty() ? reach : spec.stride[axis];
    if (extent <= 0 || stride <= 0) {
      fail(ErrorCode::shape, describe(spec.modes[axis]), " of ", name, " has ",
           extent <= 0 ? "extent " : "stride ", extent <= 0 ? extent : stride,
           ", which must be positive");
    }
    std::int64_t last = 0;
    overflows = __builtin_mul_overflow(extent - 1, stride, &last) ||
                __builtin_add_overflow(reach, last, &reach);
    strides.push_back(stride);
  }
  if (overflows || reach > spec.buf.size()) {
    fail(ErrorCode::shape, name, " outruns its buffer: extents ", spec.extent,
         spec.stride.empty() ? "" : concat(" with strides ", spec.stride), " need ",
         overflows ? "over 2^63" : concat(reach), " elements, and it has ", spec.buf.size());
  }
  return strides;
}

bool has_mode(const OperandSpec* spec, std::int32_t mode) {
  return spec != nullptr && std::ranges::find(spec->modes, mode) != spec->modes.end();
}

/// Of a mode that an input has and the output lacks.
void check_reduced(const Operation& operation, std::int32_t mode, int place) {
  if (operation.kind == Kind::reduce) return;
  if (operation.kind != Kind::contract) {
    fail(ErrorCode::shape, describe(mode), " of ", operation.operand_name(place),
         " is not in the output ", operation.operand_name(kD));
  }
  const int other = place == kA ? kB : kA;
  if (has_mode(operation.operands[other], mode)) return;
  fail(ErrorCode::shape, describe(mode), " of ", operation.operand_name(place), " is neither in ",
       operation.operand_name(other), " nor in C");
}

}  // namespace

std::string spell_mode(std::int32_t mode) {
  return is_letter(mode) ? language::to_utf8(static_cast<char32_t>(mode)) : concat(mode);
}

Tensor checked_view(const Operation& operation, int place) {
  const OperandSpec& spec = *operation.operands[place];
  const Tensor& buffer = spec.buf;
  const std::string_view name = operation.operand_name(place);
  if (spec.extent.size() != spec.modes.size()) {
    throw QueueError(GpuError::unrecoverable, ErrorCode::shape,
                     concat(name, " has ", counted(spec.extent.size(), "extent", "extents"),
                            " but ", counted(spec.modes.size(), "mode", "modes")));
  }
  api::check_buffer(buffer, name);
  check_address(name, buffer, spec.alignment);
  check_address(name, buffer, operation.options.alignment);
  if (place == kD && buffer.read_only()) fail(ErrorCode::invalid_argument, name, " is read-only");
  if (spec.extent == buffer.shape() && spec.stride == buffer.strides()) return buffer;
  return buffer.view(spec.extent, checked_strides(name, spec));
}

void check_alike(const Operation& operation, const Tensor& c, const Tensor& d) {
  const auto refuse = [](ErrorCode code, std::string_view what, const auto& in_c,
                         const auto& in_d) {
    fail(code, "C and D must have the same ", what, ", but have ", in_c, " and ", in_d);
  };
  const Modes& modes_c = operation.operands[kC]->modes;
  const Modes& modes_d = operation.operands[kD]->modes;
  if (c.dtype() != d.dtype()) refuse(ErrorCode::dtype, "type", c.dtype(), d.dtype());
  if (modes_c != modes_d) refuse(ErrorCode::shape, "modes", spell(modes_c), spell(modes_d));
  if (c.shape() != d.shape()) refuse(ErrorCode::shape, "extents", c.shape(), d.shape());
  for (int axis = 0; axis < c.rank() && c.size() > 0; ++axis) {
    if (c.shape()[axis] > 1 && c.strides()[axis] != d.strides()[axis]) {
      refuse(ErrorCode::shape, "strides", c.strides(), d.strides());
    }
  }
}

void check_modes(const Operation& operation) {
  std::map<std::int32_t, std::pair<std::int64_t, int>> first_uses;  // the extent, and the place
  for (int place = kA; place <= kD; ++place) {
    const OperandSpec* spec = operation.operands[place];
    const std::string_view name = operation.operand_name(place);
    for (std::size_t axis = 0; spec != nullptr && axis < spec->modes.size(); ++axis) {
      const std::int32_t mode = spec->modes[axis];
      if (std::ranges::count(spec->modes, mode) > 1) {
        fail(ErrorCode::shape, describe(mode), " is repeated in ", name);
      }
      const auto [extent, first] =
          first_uses.try_emplace(mode, spec->extent[axis], place).first->second;
      if (extent != spec->extent[axis]) {
        fail(ErrorCode::shape, describe(mode), " has extent ", extent, " in ",
             operation.operand_name(first), " and ", spec->extent[axis], " in ", name);
      }
      if (!has_mode(operation.operands[kD], mode)) check_reduced(operation, mode, place);
    }
  }
}

}  // namespace einsmith::labelled
