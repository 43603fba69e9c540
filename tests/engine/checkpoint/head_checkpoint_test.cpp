#include "engine/checkpoint/head_checkpoint.h"

#include "engine/checkpoint/head_files.h"
#include "tests/engine/checkpoint/support.h"

namespace replisome::engine::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

const std::filesystem::path kHeads = kFixtures / "heads";

/// A fixture's head that a test may change.
struct ChangedHead {
  explicit ChangedHead(const std::string& name)
      : config(contents_of(kHeads / name / "config.json")),
        tensors(tensors_in(contents_of(kHeads / name / "model.safetensors"))) {}

  std::unique_ptr<HeadCheckpoint> open() const {
    folder.write("config.json", config);
    return open_head(folder.write("model.safetensors", as_safetensors(tensors)).parent_path());
  }
  std::string refusal() const {
    return refusal_of([&] { open(); });
  }
  void set_offsets(const std::vector<int64_t>& offsets) {
    tensors["d2t"] = {
        "I64", {std::ssize(offsets)}, {reinterpret_cast<const char*>(offsets.data()), offsets.size() * 8}};
  }

  ScratchFolder folder;
  std::string config;
  RawTensors tensors;
};

HeadConfig published_head_with(const std::string& keys) {
  return parse_head_config(
      JsonObject::parse(replaced(contents_of(kHeads / "llama-eagle3/config.json"), "{", "{" + keys + ",")));
}

TEST(HeadFiles, AHeadIsKnownByItsConfigAndIsNoModel) {
  for (const char* head : {"evo2-mtp", "evo2-mtp/", "evo2-mtp/config.json", "evo2-eagle3/model.safetensors",
                           "llama-eagle3", "llama-eagle3/pytorch_model.bin"}) {
    EXPECT_TRUE(names_a_head(kHeads / head)) << head;
    EXPECT_TRUE(std::string_view(head).starts_with(open_head(kHeads / head)->name())) << head;
  }
  for (const char* other : {"tiny-ecoli", "tiny-ecoli/model.pt", "llama-dna", "llama-dna/model.safetensors", "heads",
                            "heads/evo2-mtp/typo.safetensors"}) {
    EXPECT_FALSE(names_a_head(kFixtures / other)) << other;
  }
  for (const char* other : {"", "demo", "evo2_7b", "random:demo"}) EXPECT_FALSE(names_a_head(other)) << other;
  EXPECT_THAT(refusal_of_model(kHeads / "llama-eagle3"), AllOf(HasSubstr("a draft head"), HasSubstr("--draft")));
}

TEST(HeadFiles, MissingOrForeignWeightsAreNamed) {
  const ScratchFolder folder;
  folder.write("config.json", contents_of(kHeads / "llama-eagle3/config.json"));
  const auto refusal = [&] { return refusal_of([&] { open_head(folder.path()); }); };
  EXPECT_THAT(refusal(), HasSubstr("neither model.safetensors nor pytorch_model.bin"));
  folder.write("pytorch_model.bin", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT(refusal(), AllOf(HasSubstr("pytorch_model.bin"), HasSubstr("git lfs pull")));
}

TEST(HeadConfigs, ANewerVersionOrAMistypedKeyIsRefused) {
  const std::string config = contents_of(kHeads / "evo2-mtp/config.json");
  for (const auto& [from, to, cause] : std::initializer_list<std::array<const char*, 3>>{
           {R"("version": 1)", R"("version": 2, "new": 0)", "version 2, and this Replisome reads up to version 1"},
           {R"("mtp")", R"("medusa")", R"(replisome_head.layout: "medusa" must be mtp or eagle3)"},
           {R"("target_blocks")", R"("blocks")", "replisome_head.blocks: 7 is not a key"},
           {R"("mtp")", R"("mtp", "layers": [1, 2, 3])", "does not apply to the layout mtp"},
           {R"("mtp")", R"("eagle3", "layers": [1, 2])", "layers: [1,2] must list 3 blocks"},
           {R"("mtp")", R"("eagle3", "layers": [])", "layers: [] must list 3 blocks"},
           {"{", R"({"draft_vocab_size": 4,)", "drafts all 512 ids"},
           {"{", R"({"draft_vocab_size": 513,)", "from 1 to 512, not 513"},
           {"{", R"({"num_hidden_layers": 2,)", "a head has one layer"},
       }) {
    const JsonObject keys = JsonObject::parse(replaced(config, from, to));
    EXPECT_THAT(refusal_of([&] { parse_head_config(keys); }), HasSubstr(cause));
  }
}

TEST(HeadConfigs, VariantsOfEagle3AreRefusedByName) {
  for (const auto& [keys, cause] : std::initializer_list<std::pair<std::string, const char*>>{
           {R"("norm_before_residual": true)", "norm_before_residual: true"},
           {R"("target_hidden_size": 128)", "target_hidden_size: 128"},
           {R"("attention_bias": true)", "attention_bias: true"},
           {R"("speculators_model_type": "eagle3")", "speculators_model_type"},
           {R"("eagle_config": {"use_aux_hidden_state": false})", "eagle_config.use_aux_hidden_state: false"},
           {R"("eagle_aux_hidden_state_layer_ids": [1, 2, 3],
               "eagle_config": {"eagle_aux_hidden_state_layer_ids": [1, 2, 3]})",
            "contradicts"},
       }) {
    const std::string added = keys;
    EXPECT_THAT(refusal_of([&] { published_head_with(added); }), HasSubstr(cause));
  }
}

TEST(HeadConfigs, VllmListsBlocksByTheirInputsAndSglangByTheirOutputs) {
  const std::string blocks = R"("eagle_aux_hidden_state_layer_ids": [1, 15, 28])";
  EXPECT_EQ(published_head_with(blocks).inputs, (std::array{1, 15, 28}));
  EXPECT_EQ(published_head_with(R"("eagle_config": {)" + blocks + "}").inputs, (std::array{2, 16, 29}));
  EXPECT_FALSE(published_head_with(R"("eagle_config": {"eagle_aux_hidden_state_layer_ids": []})").inputs);
}

TEST(HeadCheckpoints, MissingExtraAndMisshapenTensorsAreNamed) {
  ChangedHead head("evo2-eagle3");
  head.tensors.erase("d2t");
  head.tensors["fc.bias"] = head.tensors.at("norm.weight");
  head.tensors.at("fc.weight").shape = {384, 128};
  EXPECT_THAT(head.refusal(), AllOf(HasSubstr("missing: d2t"), HasSubstr(R"(unexpected: "fc.bias")"),
                                    HasSubstr("fc.weight is [384, 128] and should be [128, 384]")));
}

TEST(HeadCheckpoints, OffsetsMustLeadToDifferentIdsOfTheTarget) {
  ChangedHead head("evo2-eagle3");
  std::vector<int64_t> offsets(21);
  const auto refusal_with_last = [&](int64_t offset) {
    offsets.back() = offset;
    head.set_offsets(offsets);
    return head.refusal();
  };
  EXPECT_THAT(refusal_with_last(492),
              HasSubstr("d2t: id 20 has the offset 492, which leads outside the vocabulary of 512"));
  for (const int64_t offset : {int64_t{-21}, INT64_MIN, INT64_MAX}) {
    EXPECT_THAT(refusal_with_last(offset), HasSubstr("leads outside"));
  }
  EXPECT_THAT(refusal_with_last(-20), HasSubstr("ids 0 and 20 both stand for the target's id 0"));
  EXPECT_EQ(refusal_with_last(491), "(not refused)");
  EXPECT_EQ(head.open()->target_ids().back(), 511);
  head.tensors.at("d2t").type = "F64";
  EXPECT_THAT(head.refusal(), HasSubstr("d2t: it is stored as F64, not I64"));
}

TEST(HeadCheckpoints, AWholeVocabularyNeedsOffsetsOnlyIfItIsReordered) {
  ChangedHead head("evo2-eagle3");
  head.config = replaced(head.config, R"("draft_vocab_size": 21,)", "");
  head.tensors["lm_head.weight"] = {"BF16", {512, 128}, std::string(size_t{2} * 512 * 128, '\0')};
  head.tensors.erase("d2t");
  EXPECT_THAT(head.open()->target_ids(), testing::IsEmpty());
  std::vector<int64_t> offsets(512);
  head.set_offsets(offsets);
  EXPECT_THAT(head.open()->target_ids(), testing::IsEmpty());
  offsets[0] = 1;
  offsets[1] = -1;
  head.set_offsets(offsets);
  EXPECT_EQ(head.open()->target_ids().at(1), 0);
}

TEST(HeadCheckpoints, AWeightThatIsNotFiniteIsRefused) {
  ChangedHead head("llama-mtp");
  for (const auto& [bits, shown] : {std::pair("\xc0\x7f", "nan"), std::pair("\x80\xff", "-inf")}) {
    head.tensors.at("eh_proj.weight").bytes.replace(200, 2, bits);
    EXPECT_THAT(refusal_of([&] { head.open()->read_bf16(HeadCheckpoint::part_of("eh_proj.weight", 1)); }),
                HasSubstr(std::string("eh_proj.weight: element 100 is ") + shown));
  }
}

}  // namespace
}  // namespace replisome::engine::test
