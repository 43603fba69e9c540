"""Write two small random Llamas, with the results that transformers gets from them in fp32.

llama-bpe is laid out as Hugging Face's models are, and llama-dna as BioNeMo's. In expected.json, `token_ids` and
`prompt_ids` start with BOS and have no EOS. Needs tools/requirements-reference.txt.
"""

import argparse
import copy
import json
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save_file
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import GenerationConfig, LlamaConfig, LlamaForCausalLM

GREEDY_TOKENS = 24
LEAST_MARGIN = 2e-3  # a closer choice could differ between two correct fp32 programs
BLOCK_PARTS = [
    "input_layernorm",
    "self_attn",
    "post_attention_layernorm",
    "mlp.gate_proj",
    "mlp.up_proj",
    "mlp.down_proj",
    "mlp",
]
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    r"|\s+(?!\S)|\s+"
)
PROSE = (
    "The helicase opens the fork, and the two strands are copied in opposite directions. On the leading strand the "
    "polymerase runs without a break; on the lagging strand it starts again every 1000 or 2000 bases, and the ligase "
    "joins the pieces.\n\nIt's the clamp that keeps the polymerase on the strand, and the loader that opens the clamp. "
    "When the fork meets damage it stalls, and the cell either mends the strand or copies around it. They've "
    "measured the rate in the living cell: the fork moves 600 bases in a second, and makes one error in a billion."
)
UNICODE = "Naïve café, Größe 5 µm — 複製フォーク, 复制叉; вилка 🧬🧬 é\t½  end\r\n"


@dataclass
class Fixture:
    model: LlamaForCausalLM
    tokenizer: Tokenizer
    texts: dict[str, str]
    prompts: list[str]
    decode: Callable[[list[int]], str]

    def encode(self, text: str) -> list[int]:
        return [self.model.config.bos_token_id, *self.tokenizer.encode(text, add_special_tokens=False).ids]


def random_llama(config: LlamaConfig, seed: int) -> LlamaForCausalLM:
    """Attention is sharp and each block outweighs the embedding, so that a wrong position or head shows."""
    torch.manual_seed(seed)
    model = LlamaForCausalLM(config).eval()
    for name, weight in model.named_parameters():
        if weight.dim() == 1:
            weight.uniform_(0.6, 1.4)
        else:
            gain = 1.5 if any(part in name for part in ("q_proj", "k_proj", "embed_tokens", "lm_head")) else 1.0
            weight.normal_(0, gain * weight.shape[1] ** -0.5)
    return model


def run(model: LlamaForCausalLM, ids: list[int]) -> dict[str, torch.Tensor]:
    names = ["model.embed_tokens", "model.norm", "lm_head"]
    for block in range(model.config.num_hidden_layers):
        names += [f"model.layers.{block}", *(f"model.layers.{block}.{part}" for part in BLOCK_PARTS)]
    outputs: dict[str, torch.Tensor] = {}

    def keep(name: str, _module: object, _inputs: object, output: torch.Tensor | tuple[torch.Tensor, ...]) -> None:
        outputs[name] = (output[0] if isinstance(output, tuple) else output)[0].float().clone()

    hooks = [model.get_submodule(name).register_forward_hook(partial(keep, name)) for name in names]
    outputs["logits"] = model(torch.tensor([ids])).logits[0].float()
    for hook in hooks:
        hook.remove()
    return outputs


def logprobs(model: LlamaForCausalLM, ids: list[int]) -> torch.Tensor:
    return run(model, ids)["logits"][:-1].log_softmax(-1)[range(len(ids) - 1), ids[1:]]


def rounded(values: Iterable[float]) -> list[float]:
    return [round(float(value), 6) for value in values]


def greedy(fixture: Fixture, prompt: str) -> dict[str, object]:
    prompt_ids = fixture.encode(prompt)
    ids: list[int] = []
    margins = []
    for _ in range(GREEDY_TOKENS):
        best = run(fixture.model, prompt_ids + ids)["logits"][-1].topk(2)
        token, margin = int(best.indices[0]), float(best.values[0] - best.values[1])
        if margin < LEAST_MARGIN or token in fixture.tokenizer.get_added_tokens_decoder():
            break
        ids.append(token)
        margins.append(margin)
    return {
        "prompt": prompt,
        "prompt_ids": prompt_ids,
        "token_ids": ids,
        "text": fixture.decode(ids),
        "margins": rounded(margins),
    }


def in_bf16(model: LlamaForCausalLM) -> LlamaForCausalLM:
    """As from_pretrained() loads it: the RoPE frequencies stay fp32."""
    narrow = copy.deepcopy(model)
    for weight in narrow.parameters():
        weight.data = weight.data.bfloat16()
    return narrow


def write_results(fixture: Fixture, folder: Path) -> None:
    narrow = in_bf16(fixture.model)
    sequences = {}
    for name, text in fixture.texts.items():
        ids = fixture.encode(text)
        exact = logprobs(fixture.model, ids)
        sequences[name] = {
            "text": text,
            "token_ids": ids,
            "logprobs": rounded(exact),
            "mean": float(exact.double().mean()),
            "bf16_noise": round(float((logprobs(narrow, ids) - exact).abs().mean()), 5),
        }
    short = fixture.encode(fixture.texts["short"])
    activations, noisy = run(fixture.model, short), run(narrow, short)
    expected = {
        "sequences": sequences,
        "greedy": [greedy(fixture, prompt) for prompt in fixture.prompts],
        "activation_bf16_noise": {
            name: round(float((noisy[name] - exact).norm() / exact.norm()), 5) for name, exact in activations.items()
        },
        "frequencies": fixture.model.model.rotary_emb.inv_freq.tolist(),
    }
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    save_file(activations, folder / "activations.safetensors")
    fixture.tokenizer.save(str(folder / "tokenizer.json"), pretty=False)


def bpe_tokenizer() -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(LLAMA3_WORDS), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(vocab_size=330, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    tokenizer.train_from_iterator([PROSE, UNICODE, UNICODE], trainer)
    tokenizer.add_special_tokens(["<|begin|>", "<|end|>", "<|turn|>"])
    tokenizer.post_processor = processors.TemplateProcessing(single="<|begin|> $A", special_tokens=[("<|begin|>", 330)])
    return tokenizer


def write_bpe(folder: Path) -> None:
    tokenizer = bpe_tokenizer()
    config = LlamaConfig(
        vocab_size=tokenizer.get_vocab_size(),
        hidden_size=48,
        intermediate_size=100,
        num_hidden_layers=2,
        num_attention_heads=6,
        num_key_value_heads=2,
        head_dim=72,
        max_position_embeddings=2048,
        rms_norm_eps=1e-3,  # large enough to matter
        bos_token_id=330,
        eos_token_id=331,
        rope_parameters={
            "rope_type": "llama3",
            "rope_theta": 5000.0,
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 64,
        },
    )
    model = random_llama(config, seed=1)
    model.generation_config = GenerationConfig(bos_token_id=330, eos_token_id=[331, 332])
    model.save_pretrained(folder, max_shard_size="300KB")
    texts = {"short": "The helicase opens the fork, and stalls.", "unicode": UNICODE, "long": PROSE}
    prompts = ["", "The", "The clamp opens", UNICODE, PROSE]
    write_results(Fixture(model, tokenizer, texts, prompts, tokenizer.decode), folder)


def dna_tokenizer() -> Tokenizer:
    special = ["<EOS>", "<PAD>", "<BOS>", "<UNK>"]
    vocabulary = {special[code] if code < len(special) else chr(code): code for code in range(256)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="<UNK>"))
    tokenizer.add_special_tokens(special)
    tokenizer.pre_tokenizer = pre_tokenizers.Split("", "isolated")
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<BOS> $A <EOS>", special_tokens=[("<BOS>", 2), ("<EOS>", 0)]
    )
    return tokenizer


def fused_weights(model: LlamaForCausalLM) -> dict[str, torch.Tensor]:
    """Under BioNeMo's names. Rows i and i + d/2 of each query and key head become rows 2i and 2i + 1."""
    config = model.config
    by_group = (config.num_key_value_heads, -1, config.hidden_size)

    def interleaved(projection: torch.nn.Linear) -> torch.Tensor:
        return projection.weight.view(-1, 2, config.head_dim // 2, config.hidden_size).transpose(1, 2).reshape(by_group)

    weights = {
        "model.embed_tokens.weight": model.model.embed_tokens.weight,
        "model.norm.weight": model.model.norm.weight,
    }
    for block, layer in enumerate(model.model.layers):
        attention, mlp = layer.self_attn, layer.mlp
        groups = [interleaved(attention.q_proj), interleaved(attention.k_proj), attention.v_proj.weight.view(by_group)]
        parts = {
            "self_attention.layernorm_qkv.layer_norm_weight": layer.input_layernorm.weight,
            "self_attention.layernorm_qkv.weight": torch.cat(groups, dim=1).flatten(0, 1),
            "self_attention.proj.weight": attention.o_proj.weight,
            "layernorm_mlp.layer_norm_weight": layer.post_attention_layernorm.weight,
            "layernorm_mlp.fc1_weight": torch.cat([mlp.gate_proj.weight, mlp.up_proj.weight]),
            "layernorm_mlp.fc2_weight": mlp.down_proj.weight,
        }
        weights |= {f"model.layers.{block}.{name}": weight for name, weight in parts.items()}
    stored = {name: weight.bfloat16() for name, weight in weights.items()}
    return stored | {"model.layers.0.layernorm_mlp._extra_state": torch.empty(0, dtype=torch.uint8)}


def dna_model() -> tuple[LlamaForCausalLM, dict[str, object]]:
    """With its config.json."""
    # As transformers 4 wrote it.
    settings = {
        "architectures": ["NVLlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": 256,
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "hidden_act": "silu",
        "max_position_embeddings": 4096,
        "rms_norm_eps": 1e-5,
        "bos_token_id": 2,
        "eos_token_id": 0,
        "tie_word_embeddings": True,
        "rope_theta": 10000.0,
        "rope_scaling": {"type": "linear", "factor": 4.0},
        "rope_interleaved": True,  # transformers ignores it, and runs the rows in their order before fused_weights()
        "attn_input_format": "thd",
        "self_attn_mask_type": "padding_causal",
    }
    model = random_llama(LlamaConfig(**copy.deepcopy(settings)), seed=2)
    for weight in model.parameters():
        weight.copy_(weight.bfloat16())
    return model, settings


def write_dna(folder: Path) -> None:
    model, settings = dna_model()
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(settings, indent=2) + "\n")
    save_file(fused_weights(model), folder / "model.safetensors", metadata={"format": "pt"})

    tokenizer = dna_tokenizer()
    dna = "".join(random.Random(3).choices("ACGT", k=600))
    texts = {"short": dna[:20], "tagged": "|d__Bacteria;g__Escherichia|acgtN" + dna[20:80], "long": dna}
    prompts = ["", "T", "TAT", dna[:40], dna[:300]]
    # Without a decoder, tokenizers would put spaces between the characters.
    write_results(Fixture(model, tokenizer, texts, prompts, lambda ids: "".join(map(chr, ids))), folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path(__file__).parent.parent / "tests/fixtures")
    folder = parser.parse_args().folder
    with torch.no_grad():
        write_bpe(folder / "llama-bpe")
        write_dna(folder / "llama-dna")


if __name__ == "__main__":
    main()
