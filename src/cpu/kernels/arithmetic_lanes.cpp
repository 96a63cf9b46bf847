// The members of `Arithmetic` that work across a vector's lanes.

#include <algorithm>
#include <utility>

#include "cpu/kernels/arithmetic.h"
#include "cpu/kernels/lanes.h"

namespace einsmith::cpu {

ir::Vector Arithmetic::mask_of_first(int lanes, TypedVector value) {
  std::vector<std::uint8_t> bytes(builder_.vector_bytes(), 0);
  std::fill_n(bytes.begin(), lanes * lane_bytes(value), 0xff);
  return builder_.constant(bytes);
}

TypedVector Arithmetic::first_lanes(TypedVector value, int lanes, TypedVector rest) {
  value.vector = builder_.ternary(ir::Opcode::select, lane_type(value.dtype),
                                  mask_of_first(lanes, value), value.vector, rest.vector);
  value.extended &= rest.extended;
  return value;
}

TypedVector Arithmetic::lanes_from(int first, TypedVector value) {
  const int bytes = lane_bytes(value);
  std::vector<int> sources(builder_.vector_bytes() / bytes);
  // The lanes repeat, so that the idle ones hold numbers like the others.
  for (int lane = 0; lane < std::ssize(sources); ++lane)
    sources[lane] = (first + lane) % static_cast<int>(sources.size());
  value.vector = shuffle_elements(builder_, bytes, value.vector, value.vector, sources);
  return value;
}

TypedVector Arithmetic::keep_lanes(TypedVector value, int lanes, core::Op reduction) {
  value = widen(value);
  if (reduction != core::Op::add) {
    return first_lanes(value, lanes,
                       literal(core::Expression::neutral(reduction, value.dtype).nodes.back()));
  }
  value.vector = builder_.binary(ir::Opcode::bit_and, lane_type(value.dtype), value.vector,
                                 mask_of_first(lanes, value));
  return value;
}

TypedVector Arithmetic::reduce_lanes(core::Op op, std::span<const TypedVector> values, int lanes) {
  std::vector<VectorState> states;
  for (const TypedVector& value : values) states.push_back({widen(value)});
  const auto merge = [&](const VectorState& a, const VectorState& b) {
    return VectorState{binary(op, a[0], b[0])};
  };
  return reduce_lanes(merge, std::move(states), lanes).front();
}

VectorState Arithmetic::reduce_lanes(const Merge& merge, std::vector<VectorState> states,
                                     int lanes) {
  const int bytes = lane_bytes(states.front().front());
  const int capacity = builder_.vector_bytes() / bytes;
  // Each round halves the lanes of each state, and packs states n and n + distance in one vector.
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    const int count = static_cast<int>(states.size());
    for (int n = 0; n < std::min(distance, count); ++n) {
      const bool paired = n + distance < count;
      const auto half = [&](int upper) {
        VectorState picked = states[n];
        if (!paired && upper == 0) return picked;
        std::vector<int> sources(capacity, -1);
        for (int lane = 0; lane < lanes; ++lane) {
          sources[lane] = paired
                              ? (lane & ~distance) + upper + ((lane & distance) != 0 ? capacity : 0)
                              : lane ^ distance;
        }
        for (std::size_t part = 0; part < picked.size(); ++part) {
          const TypedVector& other = states[paired ? n + distance : n][part];
          picked[part].vector =
              shuffle_elements(builder_, bytes, picked[part].vector, other.vector, sources);
          picked[part].extended &= other.extended;
        }
        return picked;
      };
      const VectorState lower = half(0);
      states[n] = merge(lower, half(distance));
    }
    states.resize(std::min(distance, count));
  }
  return states.front();
}

}  // namespace einsmith::cpu
