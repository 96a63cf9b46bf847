#pragma once

#include <string_view>
#include <vector>

#include "cpu/targets/plain_loops.h"

namespace einsmith::testing {

/// A shuffle that x86 does with one instruction.
struct CheapShuffle {
  std::string_view mnemonic;
  int lane_bytes = 0;
  Bytes lanes;
};

/// For vectors of 32 or 64 bytes, as the instruction set manual has them.
inline std::vector<CheapShuffle> cheap_shuffles(int vector_bytes) {
  if (vector_bytes == 32) {
    constexpr std::uint8_t kAny = cpu::ir::kAnyLane;
    return {{"vmovsldup", 4, {0, 0, 2, 2, 4, 4, 6, 6}},
            {"vmovshdup", 4, {1, 1, 3, 3, 5, 5, 7, 7}},
            {"vmovddup", 8, {0, 0, 2, 2}},
            {"vblendps", 4, {0, 9, 2, 11, 12, 5, 6, 15}},
            {"vpermilps", 4, {1, 0, 3, 2, 5, 4, 7, 6}},
            {"vpermilps", 4, {3, 0, 1, 2, 5, 4, 4, 6}},
            {"vpermilpd", 8, {1, 0, 2, 2}},
            {"vunpcklps", 4, {0, 8, 1, 9, 4, 12, 5, 13}},
            {"vunpckhps", 4, {10, 2, 11, 3, 14, 6, 15, 7}},
            {"vunpcklpd", 8, {0, 4, 2, 6}},
            {"vunpckhpd", 4, {2, 3, 10, 11, 6, 7, 14, 15}},
            {"vshufps", 4, {0, 2, 9, 11, 4, 6, 13, 15}},
            {"vshufpd", 8, {1, 4, 2, 7}},
            {"vextractf128", 8, {2, 3, kAny, kAny}},
            {"vinsertf128", 8, {0, 1, 4, 5}},
            {"vperm2f128", 8, {2, 3, 6, 7}},
            {"vperm2f128", 8, {2, 3, 0, 1}},
            {"vbroadcastss", 4, {0, 0, 0, 0, 0, 0, 0, 0}},
            {"vbroadcastsd", 8, {4, 4, 4, 4}},
            {"vpermpd", 8, {3, 1, 0, 2}}};
  }
  return {{"vmovsldup", 4, {0, 0, 2, 2, 4, 4, 6, 6, 8, 8, 10, 10, 12, 12, 14, 14}},
          {"vmovshdup", 4, {1, 1, 3, 3, 5, 5, 7, 7, 9, 9, 11, 11, 13, 13, 15, 15}},
          {"vmovddup", 8, {0, 0, 2, 2, 4, 4, 6, 6}},
          {"vblendmps", 8, {0, 9, 2, 11, 12, 5, 6, 15}},
          {"vpermilps", 4, {1, 0, 3, 2, 5, 4, 7, 6, 9, 8, 11, 10, 13, 12, 15, 14}},
          {"vpermilps", 4, {3, 0, 1, 2, 5, 4, 4, 6, 9, 8, 8, 10, 15, 15, 15, 14}},
          {"vpermilpd", 8, {1, 0, 2, 2, 5, 5, 7, 6}},
          {"vunpcklps", 4, {0, 16, 1, 17, 4, 20, 5, 21, 8, 24, 9, 25, 12, 28, 13, 29}},
          {"vunpckhps", 4, {18, 2, 19, 3, 22, 6, 23, 7, 26, 10, 27, 11, 30, 14, 31, 15}},
          {"vunpcklpd", 8, {0, 8, 2, 10, 4, 12, 6, 14}},
          {"vunpckhpd", 8, {1, 9, 3, 11, 5, 13, 7, 15}},
          {"vshufps", 4, {0, 2, 17, 19, 4, 6, 21, 23, 8, 10, 25, 27, 12, 14, 29, 31}},
          {"vshufpd", 8, {1, 8, 2, 11, 5, 13, 7, 14}},
          {"vshuff32x4", 8, {0, 1, 4, 5, 10, 11, 14, 15}},
          {"vshuff32x4", 8, {4, 5, 6, 7, 2, 3, 0, 1}},
          {"vbroadcastss", 4, Bytes(16, 0)},
          {"vbroadcastsd", 8, Bytes(8, 8)},
          {"vpermpd", 8, {3, 1, 0, 2, 7, 5, 4, 6}},
          {"valignd", 8, {3, 4, 5, 6, 7, 8, 9, 10}},
          {"valignd", 4, {5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 0, 1, 2, 3, 4}}};
}

}  // namespace einsmith::testing
