#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "kernels/bf16.h"
#include "kernels/e4m3.h"

namespace replisome::kernels {
namespace {

TEST(Bf16, RoundsToNearestEvenAndKeepsNaN) {
  EXPECT_EQ(round_to_bf16(1 + 0x1p-8F), 1);
  EXPECT_EQ(round_to_bf16(1 + 0x3p-8F), 1 + 0x1p-6F);
  EXPECT_EQ(round_to_bf16(-1 - 0x1.01p-8F), -1 - 0x1p-7F);
  for (const uint32_t nan : {0x7f800001U, 0xffffffffU})
    EXPECT_TRUE(std::isnan(round_to_bf16(std::bit_cast<float>(nan))));
}

TEST(E4m3, RoundsToNearestEvenBetweenEveryPairOfCodes) {
  std::vector<float> values;
  for (int code = 0; code < 127; ++code) {
    values.push_back(code < 8 ? std::ldexp(code, -9) : std::ldexp(8 + code % 8, code / 8 - 10));
  }
  for (int code = 0; code < 126; ++code) {
    for (const float sign : {1.0F, -1.0F}) {
      const float middle = (values[code] + values[code + 1]) / 2;
      EXPECT_EQ(round_to_e4m3(sign * values[code]), sign * values[code]);
      EXPECT_EQ(round_to_e4m3(sign * std::nextafter(middle, 0.0F)), sign * values[code]);
      EXPECT_EQ(round_to_e4m3(sign * middle), sign * values[code + code % 2]);
      EXPECT_EQ(round_to_e4m3(sign * std::nextafter(middle, 1000.0F)), sign * values[code + 1]);
    }
  }
}

TEST(E4m3, SaturatesAndKeepsNaN) {
  EXPECT_EQ(round_to_e4m3(470), 448);
  EXPECT_EQ(round_to_e4m3(-INFINITY), -448);
  EXPECT_TRUE(std::isnan(round_to_e4m3(NAN)));
}

}  // namespace
}  // namespace replisome::kernels
