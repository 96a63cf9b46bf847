#include <algorithm>

#include "cpu/targets/harness.h"
#include "cpu/targets/shuffle_patterns.h"

namespace einsmith::testing {
namespace {

class Shuffle : public OnEveryTarget {
 protected:
  void expect_plain(int lane_bytes, const Bytes& lanes, bool one_input) {
    SCOPED_TRACE(::testing::PrintToString(std::vector<int>(lanes.begin(), lanes.end())));
    const Bytes x = random_vector();
    const Bytes y = random_vector();
    const Bytes expected = plain_shuffle(lane_bytes, x, one_input ? x : y, lanes);
    try_register_choices(
        x, y, nullptr,
        [&](ir::Builder& b, ir::Vector first, ir::Vector second, auto) {
          return b.shuffle(lane_bytes, first, one_input ? first : second, lanes);
        },
        [&](Bytes result) {
          for (int n = 0; n < vector_bytes(); ++n) {
            if (lanes[n / lane_bytes] == ir::kAnyLane) result[n] = 0;
          }
          EXPECT_EQ(result, expected);
        });
  }

  void forget_some(Bytes& lanes) {
    for (int n = pick(random_, 2 * lanes.size()); n > 0; --n) {
      lanes[pick(random_, lanes.size())] = ir::kAnyLane;
    }
  }
};
INSTANTIATE_TEST_SUITE_P(, Shuffle, ::testing::ValuesIn(tested_targets()), name_of_target);

TEST_P(Shuffle, CheapPatternsAndTheirNearMissesMatchPlainLoops) {
  for (auto [mnemonic, lane_bytes, lanes] : cheap_shuffles(std::max(vector_bytes(), 32))) {
    const int count = vector_bytes() / lane_bytes;
    lanes.resize(count);
    for (std::uint8_t& lane : lanes) lane = lane == ir::kAnyLane ? lane : lane % (2 * count);
    expect_plain(lane_bytes, lanes, false);
    expect_plain(lane_bytes, lanes, true);
    for (int round = 0; round < 4; ++round) {
      Bytes changed = lanes;
      if (round % 2 == 1) forget_some(changed);
      changed[pick(random_, count)] = pick(random_, 2 * count);
      expect_plain(lane_bytes, changed, false);
    }
  }
}

TEST_P(Shuffle, RandomPatternsMatchPlainLoops) {
  for (int round = 0; round < 120; ++round) {
    const int lane_bytes = 4 << pick(random_, 2);
    Bytes lanes(vector_bytes() / lane_bytes);
    const int inputs = 1 + pick(random_, 2);
    for (std::uint8_t& lane : lanes) lane = pick(random_, inputs * lanes.size());
    if (round % 2 == 1) forget_some(lanes);
    expect_plain(lane_bytes, lanes, round % 5 == 0);
  }
}

}  // namespace
}  // namespace einsmith::testing
