#include "engine/checkpoint/torch_file.h"

#include <cmath>
#include <fstream>

#include "engine/checkpoint/fp8_state.h"
#include "tests/engine/checkpoint/support.h"

namespace replisome::engine::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

template <typename Element = float>
std::vector<Element> values_in(const TorchFile& file, std::string_view key) {
  return file.read<Element>(file.view(*file.root().find(key)));
}

class Variety : public testing::Test {
 protected:
  std::optional<Fp8Scales> scales(const std::string& form) const {
    return read_fp8_state(file, *file.root().find("state." + form));
  }

  const TorchFile file{bytes_in_files({kSamples / "variety.pt"})};
};

TEST_F(Variety, ViewsAreReadRowMajor) {
  EXPECT_THAT(values_in(file, "permuted"),
              ElementsAre(0, 4, 8, 12, 16, 20, 1, 5, 9, 13, 17, 21, 2, 6, 10, 14, 18, 22, 3, 7, 11, 15, 19, 23));
  EXPECT_THAT(values_in(file, "stepped"), ElementsAre(5, 12, 19));
  EXPECT_THAT(values_in(file, "expanded"), ElementsAre(1, 1, 1, 2, 2, 2));
  EXPECT_THAT(values_in(file, "scalar"), ElementsAre(9));
  EXPECT_THAT(values_in(file, "empty"), ElementsAre());
  EXPECT_THAT(values_in(file, "parameter"), ElementsAre(1.5, -2));
  const std::vector<float> transposed = values_in(file, "transposed");
  ASSERT_EQ(transposed.size(), 210);
  for (int i = 0; i < 210; ++i) EXPECT_EQ(static_cast<int>(transposed[i]), i % 70 * 3 + i / 70);
}

TEST_F(Variety, OtherWidthsAreConverted) {
  EXPECT_THAT(values_in(file, "fp16"), ElementsAre(1.5, -65504, 0x1p-24, INFINITY));
  EXPECT_THAT(values_in(file, "fp64"), ElementsAre(0.1F, -3));
  using kernels::Bf16;
  EXPECT_THAT(values_in<Bf16>(file, "ties"), ElementsAre(Bf16{0x3f80}, Bf16{0x3f82}, Bf16{0x3f81}));
  EXPECT_THAT(refusal_of([&] { values_in(file, "integers"); }), HasSubstr("holds integers"));
  EXPECT_THAT(refusal_of([&] { values_in(file, "negated"); }), HasSubstr("negated"));
}

TEST_F(Variety, Fp8ScalesAreReadInEveryForm) {
  EXPECT_THAT(scales("file"), testing::Optional(testing::FieldsAre(4, 0.5, 0.25, 2.5)));
  for (const char* form : {"file_with_recipe", "bytes", "dict"}) {
    EXPECT_THAT(scales(form), testing::Optional(testing::FieldsAre(4, 0.5, 0.25, 2))) << form;
  }
  for (const char* form : {"none", "file_of_none", "empty_file", "bytes_of_none", "empty_bytes"}) {
    EXPECT_FALSE(scales(form).has_value()) << form;
  }
}

TEST_F(Variety, BadFp8ScalesAreRefused) {
  EXPECT_EQ(refusal_of([&] { scales("zero_scale"); }), "scale_fwd: 0 cannot be a scale");
  EXPECT_EQ(refusal_of([&] { scales("nan_scale"); }), "scale_fwd: nan cannot be a scale");
  EXPECT_EQ(refusal_of([&] { scales("one_scale"); }), "scale_fwd: it has 1 values, not 3");
  EXPECT_THAT(refusal_of([&] { scales("other_global"); }), HasSubstr("global \"builtins.print\""));
}

TEST(TorchFile, ReadsOtherWaysOfSaving) {
  const TorchFile newer(bytes_in_files({kSamples / "protocol-4.pt"}));
  EXPECT_TRUE(newer.has_checksums());
  EXPECT_THAT(values_in(newer, "values"), ElementsAre(1, 2, 3));
  const TorchFile unchecked(bytes_in_files({kSamples / "no-crc.pt"}));
  EXPECT_FALSE(unchecked.has_checksums());
  EXPECT_THAT(values_in(unchecked, "values"), ElementsAre(1, 2, 3));
}

TEST(TorchFile, DamageBesideAViewIsNoticedOnEveryTry) {
  std::string bytes = contents_of(kSamples / "variety.pt");
  bytes[bytes.find(unzipped(bytes).at("archive/data/0"))] ^= 1;
  const TorchFile file(bytes_in_memory(bytes));
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT(refusal_of([&] { values_in(file, "stepped"); }), HasSubstr("CRC"));
  }
}

TEST(TorchFile, RefusesBigEndianAndCompressedFiles) {
  ZipEntries entries = unzipped(contents_of(kSamples / "variety.pt"));
  std::string deflated = Zip64(entries).bytes;
  deflated[deflated.rfind("PK\x01\x02") + 10] = 8;
  EXPECT_THAT(refusal_of([&] { TorchFile{bytes_in_memory(deflated)}; }), HasSubstr("is compressed"));
  entries["archive/byteorder"] = "big";
  EXPECT_THAT(refusal_of([&] { TorchFile{bytes_in_memory(Zip64(entries).bytes)}; }), HasSubstr("big-endian"));
}

std::string pickled_long(int64_t value) { return "\x8a\x08" + std::string(reinterpret_cast<const char*>(&value), 8); }

/// A pickle of {"values": a vector of floats in the storage "0"}.
std::string pickled_vector(int64_t stored, int64_t offset, int64_t size, int64_t stride) {
  return "\x80\x02}" + pickled_text("values") + "ctorch._utils\n_rebuild_tensor_v2\n((" + pickled_text("storage") +
         "ctorch\nFloatStorage\n" + pickled_text("0") + pickled_text("cuda:0") + pickled_long(stored) + "tQ" +
         pickled_long(offset) + pickled_long(size) + "\x85" + pickled_long(stride) + "\x85\x89}tRs.";
}

const std::string kOneAndTwo = "\0\0\x80\x3f\0\0\0\x40"s;

TEST(TorchFile, AViewStaysWithinItsStorage) {
  const auto read = [](int64_t stored, int64_t offset, int64_t size, int64_t stride) {
    const Zip64 zip({{"m/data.pkl", pickled_vector(stored, offset, size, stride)}, {"m/data/0", kOneAndTwo}});
    return values_in(TorchFile(bytes_in_memory(zip.bytes)), "values");
  };
  EXPECT_THAT(read(2, 0, 2, 1), ElementsAre(1, 2));
  EXPECT_THAT(refusal_of([&] { read(2, 1, 2, 1); }), HasSubstr("reaches element 3 of a storage of 2"));
  EXPECT_THAT(refusal_of([&] { read(2, 0, 2, 2); }), HasSubstr("reaches element 3 of a storage of 2"));
  EXPECT_THAT(refusal_of([&] { read(3, 0, 2, 1); }), HasSubstr("has 8 bytes and needs 12"));
  EXPECT_THAT(refusal_of([&] { read(2, -1, 2, 1); }), HasSubstr("where a size belongs"));
  EXPECT_THAT(refusal_of([&] { read(2, 1, 2, -1); }), HasSubstr("where a size belongs"));
  constexpr int64_t kWraps = int64_t{1} << 62;
  EXPECT_THAT(refusal_of([&] { read(2, 0, 5, kWraps); }), HasSubstr("impossibly large"));
  EXPECT_THAT(refusal_of([&] { read(2, kWraps, 2, 1); }), HasSubstr("impossibly large"));
  EXPECT_THAT(refusal_of([&] { read(kWraps, 0, 2, 1); }), HasSubstr("impossibly large"));
}

TEST(TorchFile, ReadsPastFourGibibytesInSparseParts) {
  constexpr int64_t kSkipped = (int64_t{1} << 31) + 5;  // floats
  // The hole goes into the entry that sorts first, so the storage gets its real name afterwards.
  Zip64 zip({{"a/data/0", kOneAndTwo}, {"m/data.pkl", pickled_vector(kSkipped + 2, kSkipped, 2, 1)}}, kSkipped * 4);
  zip.bytes = replaced(replaced(zip.bytes, "a/data/0", "m/data/0"), "a/data/0", "m/data/0");

  const ScratchFolder folder;
  const auto first = folder.write("model.pt.part0", zip.bytes.substr(0, zip.hole_offset));
  std::filesystem::resize_file(first, zip.hole_offset + kSkipped * 4);
  std::ofstream(first, std::ios::binary | std::ios::app) << zip.bytes.substr(zip.hole_offset, 3);
  folder.write("model.pt.part1", zip.bytes.substr(zip.hole_offset + 3));
  EXPECT_THAT(values_in(TorchFile(bytes_in_files(find_file_or_parts(first))), "values"), ElementsAre(1, 2));
}

TEST(Pickle, DeepAndCyclicValuesAreHarmless) {
  const std::string deep = "N" + std::string(500'000, '\x85') + ".";
  EXPECT_EQ(Pickle(deep).root().items.size(), 1);
  const std::string cyclic = "]q\x01h\x01\x61.";
  const Pickle list(cyclic);
  EXPECT_EQ(&list.root().item(0), &list.root());
}

TEST(Pickle, DamageAndExcessAreNamed) {
  for (const auto& [bytes, cause] : std::map<std::string, std::string>{
           {"", "ends early"},
           {"X\xff\xff\xff\xff", "ends early"},
           {"ctorch", "ends early"},
           {".", "lacks its operands"},
           {"N(\x85.", "lacks its operands"},
           {"t.", "lacks its mark"},
           {"h\x07.", "never stored"},
           {"}(Nu.", "do not fit"},
           {"N)R.", "not a global"},
           {"(ibuiltins\nprint\n.", "operation 0x69"},
           {"c_io\nBytesIO\n(" + std::string(17, 'N') + "tR.", "bad arguments"},
           {std::string(Pickle::kMaxOperations, '(') + "N.", "more than 1048576 operations"},
       }) {
    const std::string_view pickle = bytes;
    EXPECT_THAT(refusal_of([&] { Pickle{pickle}; }), HasSubstr(cause));
  }
}

}  // namespace
}  // namespace replisome::engine::test
