#include <algorithm>
#include <random>

#include "engine/checkpoint/config_file.h"
#include "engine/checkpoint/fp8_state.h"
#include "engine/checkpoint/torch_file.h"
#include "tests/engine/checkpoint/support.h"

namespace replisome::engine::test {
namespace {

std::string mutated(std::string bytes, std::mt19937& random) {
  for (unsigned edits = 1 + random() % 3; edits > 0 && !bytes.empty(); --edits) {
    const size_t place = random() % bytes.size();
    const size_t length = 1 + random() % 8;
    switch (random() % 8) {
      case 0:
        bytes.erase(place, length);
        break;
      case 1:
        bytes.insert(place, bytes.substr(random() % bytes.size(), length));
        break;
      case 2:
        bytes.replace(place, length, length, random() % 2 == 0 ? '\0' : '\xff');
        break;
      case 3:
        bytes[place] = static_cast<char>(random());
        break;
      default:
        bytes[place] = static_cast<char>(bytes[place] ^ (1 << random() % 8));
    }
  }
  return bytes;
}

/// Whether `action` ran through. Its only other outcome may be an InputError of one printable line.
template <typename Action>
bool survives(Action action) {
  try {
    action();
    return true;
  } catch (const InputError& error) {
    const std::string message = error.what();
    EXPECT_TRUE(std::none_of(message.begin(), message.end(), [](uint8_t c) { return c < ' '; })) << message;
    return false;
  }
}

using Readings = std::map<std::string, std::vector<float>>;

/// Every tensor and scale that can still be read.
Readings readings_of(std::string bytes) {
  Readings readings;
  survives([&] {
    const TorchFile file(bytes_in_memory(std::move(bytes)));
    for (size_t i = 0; i + 1 < file.root().items.size(); i += 2) {
      const std::string key(file.root().item(i).text);
      const PickleValue& value = file.root().item(i + 1);
      survives([&] {
        if (key.starts_with("state.")) {
          if (const auto scales = read_fp8_state(file, value)) readings[key] = {scales->input, scales->weight};
          return;
        }
        // A checkpoint reads only tensors of the shapes in its config; with a stride of 0, a shape can be anything.
        if (const TensorView view = file.view(value); view.elements() < 100'000) readings[key] = file.read<float>(view);
      });
    }
  });
  return readings;
}

void expect_damaged_zips_never_change_a_value(unsigned seed, int rounds) {
  const std::string original = contents_of(kSamples / "variety.pt");
  const Readings truth = readings_of(original);
  ASSERT_EQ(truth.size(), 14);
  const std::vector<std::string> layouts{original, Zip64(unzipped(original)).bytes};
  std::mt19937 random(seed);
  int readable = 0;
  for (int round = 0; round < rounds; ++round) {
    const Readings readings = readings_of(mutated(layouts[round % 2], random));
    for (const auto& [key, values] : readings) ASSERT_EQ(values, truth.at(key)) << key << " in round " << round;
    readable += readings.empty() ? 0 : 1;
  }
  EXPECT_GT(readable, rounds / 50);
  EXPECT_LT(readable, rounds);
}

// The zip file is built anew, so that its CRCs do not shield the readers behind it.
void expect_damaged_pickles_fail_cleanly(unsigned seed, int rounds) {
  const ZipEntries original = unzipped(contents_of(kSamples / "variety.pt"));
  std::vector<std::string> pickles;
  for (const auto& [name, bytes] : original) {
    if (bytes.starts_with("\x80")) pickles.push_back(name);
  }
  ASSERT_EQ(pickles.size(), 4);
  std::mt19937 random(seed);
  int readable = 0;
  for (int round = 0; round < rounds; ++round) {
    ZipEntries entries = original;
    std::string& bytes = entries[pickles[round % 2 == 0 ? 0 : random() % pickles.size()]];
    bytes = mutated(bytes, random);
    readable += readings_of(Zip64(entries).bytes).empty() ? 0 : 1;
  }
  EXPECT_GT(readable, rounds / 50);
  EXPECT_LT(readable, rounds);
}

void expect_damaged_configs_fail_cleanly(unsigned seed, int rounds) {
  const std::string original = contents_of(kFixtures / "random-bf16/config.yml");
  std::mt19937 random(seed);
  int readable = 0;
  for (int round = 0; round < rounds; ++round) {
    readable += survives([&] { parse_config(mutated(original, random)); }) ? 1 : 0;
  }
  EXPECT_GT(readable, rounds / 50);
  EXPECT_LT(readable, rounds);
}

TEST(Mutation, Zip) { expect_damaged_zips_never_change_a_value(1, 1500); }
TEST(Mutation, Pickle) { expect_damaged_pickles_fail_cleanly(1, 600); }
TEST(Mutation, Config) { expect_damaged_configs_fail_cleanly(1, 600); }

TEST(SlowMutation, Zip) { expect_damaged_zips_never_change_a_value(2, 100'000); }
TEST(SlowMutation, Pickle) { expect_damaged_pickles_fail_cleanly(2, 40'000); }
TEST(SlowMutation, Config) { expect_damaged_configs_fail_cleanly(2, 40'000); }

}  // namespace
}  // namespace replisome::engine::test
