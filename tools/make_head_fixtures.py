"""Write random MTP and EAGLE-3 heads for tiny-ecoli and llama-dna, and what transformers' Llama layer gets from them.

In expected.safetensors, NAME.logits is [start, pass, index in NAME.ids], along the target's short sequence from each
position of NAME.starts. NAME.output is what greedy, relaxed decoding gives after NAME.prompt_length bases of its long
one (llama-dna) or its short one (tiny-ecoli). Needs tools/requirements-reference.txt.
"""

import argparse
import copy
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from make_llama_fixtures import LEAST_MARGIN, dna_model, fused_weights, run
from safetensors.torch import load_file, save_file
from torch import nn
from transformers import LlamaConfig, LlamaForCausalLM
from transformers.models.llama.modeling_llama import LlamaDecoderLayer, LlamaRMSNorm, LlamaRotaryEmbedding

PASSES = 4
RELAXED_TOPK = 180  # of llama-dna's 256 ids, so that drafts are cut at every length
LLAMA_PROMPT = 50
LLAMA_OUTPUT = 40


@dataclass
class Target:
    """Along one sequence."""

    ids: list[int]
    streams: list[torch.Tensor]  # what enters each block, and what leaves the last
    logits: torch.Tensor
    embedding: torch.Tensor  # which is the output matrix too


class Head(nn.Module):  # type: ignore[misc]
    def __init__(self, settings: dict[str, Any], reads: list[int], own_embedding: bool = False) -> None:
        super().__init__()
        self.settings, self.reads = settings, reads
        config = LlamaConfig(**copy.deepcopy(settings), attn_implementation="eager")
        width, eps = config.hidden_size, config.rms_norm_eps
        self.rope = LlamaRotaryEmbedding(config)
        self.norm = LlamaRMSNorm(width, eps)
        self.embed_tokens = nn.Embedding(config.vocab_size, width) if own_embedding else None
        self.ids = torch.arange(config.vocab_size)
        self.mtp = len(reads) == 1
        if self.mtp:
            self.enorm, self.hnorm = LlamaRMSNorm(width, eps), LlamaRMSNorm(width, eps)
            self.eh_proj = nn.Linear(2 * width, width, bias=False)
            self.layer = LlamaDecoderLayer(config, 0)
        else:
            self.fc = nn.Linear(3 * width, width, bias=False)
            self.midlayer = LlamaDecoderLayer(config, 0)
            self.midlayer.hidden_norm = LlamaRMSNorm(width, eps)
            for name in ("q_proj", "k_proj", "v_proj"):
                outputs = getattr(self.midlayer.self_attn, name).out_features
                setattr(self.midlayer.self_attn, name, nn.Linear(2 * width, outputs, bias=False))
            self.lm_head = nn.Linear(width, config.draft_vocab_size, bias=False)
            order = torch.rand(config.vocab_size)
            order[list(b"ACGT")] = 1
            self.ids = order.topk(config.draft_vocab_size).indices.sort().values
        # A few levels, which bf16 and fp16 hold and Git packs well. Attention is sharp, so that a wrong position shows.
        for name, weight in self.named_parameters():
            if weight.dim() == 1:
                weight.copy_(torch.randint(5, 12, weight.shape) / 8)
            else:
                scale = 2 ** -(weight.shape[1].bit_length() // 2) * (2 if "q_proj" in name or "k_proj" in name else 1)
                weight.copy_(torch.randint(-2, 3, weight.shape) * scale)

    def stored(self, dtype: torch.dtype) -> dict[str, torch.Tensor]:
        tensors = {name: weight.to(dtype) for name, weight in self.state_dict().items()}
        return tensors if self.mtp else tensors | {"d2t": self.ids - torch.arange(len(self.ids))}

    def outputs(self, embedded: torch.Tensor, hidden: torch.Tensor) -> torch.Tensor:
        rows = len(hidden)
        context = {
            "position_embeddings": self.rope(hidden, torch.arange(rows)[None]),
            "attention_mask": torch.full((1, 1, rows, rows), -torch.inf).triu(1),
        }
        if self.mtp:
            joined = self.eh_proj(torch.cat([self.enorm(embedded), self.hnorm(hidden)], dim=-1))
            return self.layer(joined[None], **context)[0]
        layer = self.midlayer
        joined = torch.cat([layer.input_layernorm(embedded), layer.hidden_norm(hidden)], dim=-1)
        residual = hidden + layer.self_attn(joined[None], **context)[0][0]
        return residual + layer.mlp(layer.post_attention_layernorm(residual))

    def logits(self, target: Target, start: int, following: list[int]) -> torch.Tensor:
        """[pass, index in ids], from the target's rows up to `start`. Each pass takes one token of `following`."""
        hidden = torch.cat([target.streams[block][: start + 1] for block in self.reads], dim=-1)
        hidden = hidden if self.mtp else self.fc(hidden)
        table = target.embedding if self.embed_tokens is None else self.embed_tokens.weight
        embedded = table[target.ids[1 : start + 1] + following]
        for _ in following:
            hidden = torch.cat([hidden, self.outputs(embedded[: len(hidden)], hidden)[-1:]])
        return self.norm(hidden[start + 1 :]) @ (target.embedding if self.mtp else self.lm_head.weight).T

    def draft(self, target: Target, start: int, token: int) -> list[int]:
        chain = [token]
        for _ in range(PASSES):
            chain.append(int(self.ids[best(self.logits(target, start, chain)[-1])]))
        return chain[1:]


def best(logits: torch.Tensor) -> int:
    top = logits.topk(2)
    assert top.values[0] - top.values[1] > LEAST_MARGIN, "choose another seed"
    return int(top.indices[0])


def llama_along(model: LlamaForCausalLM, ids: list[int]) -> Target:
    outputs = run(model, ids)
    names = ["model.embed_tokens", *(f"model.layers.{block}" for block in range(model.config.num_hidden_layers))]
    return Target(ids, [outputs[name] for name in names], outputs["logits"], model.lm_head.weight)


def evo2_target(folder: Path) -> Target:
    """From what Arc's reference recorded."""
    ids = list(json.loads((folder / "expected.json").read_text())["sequences"]["short"]["text"].encode())
    recorded = load_file(folder / "activations.safetensors")
    embedding = torch.load(folder / "model.pt", weights_only=True)["embedding_layer.weight"].float()
    streams = [embedding[ids], *(recorded[f"blocks.{block}"] for block in range(7))]
    return Target(ids, streams, recorded["logits"], embedding)


def evo2_output(head: Head, target: Target) -> tuple[int, list[int]]:
    """Two tokens of the target's and one whole draft, after a prompt whose next base the target chooses itself."""
    length = max(n for n in range(2, len(target.ids), 2) if target.logits[n - 1].argmax() == target.ids[n])
    first, second = best(target.logits[length - 1]), best(target.logits[length])
    return length, [first, second, *head.draft(target, length, second)]


def llama_output(head: Head, model: LlamaForCausalLM, prompt: list[int]) -> list[int]:
    """Drafts begin after the first step that decodes."""
    ids = [*prompt, best(llama_along(model, prompt).logits[-1])]
    while len(ids) < len(prompt) + LLAMA_OUTPUT:
        target = llama_along(model, ids)
        ids = [*ids, best(target.logits[-1])]
        for token in head.draft(target, len(ids) - 2, ids[-1]):
            logits = llama_along(model, ids).logits[-1]
            last_in, first_out = logits.topk(RELAXED_TOPK + 1).values[-2:]
            assert max(logits[token] - first_out, last_in - logits[token]) > LEAST_MARGIN, "choose another seed"
            if logits[token] < last_in:
                break
            ids.append(token)
    return ids[len(prompt) :][:LLAMA_OUTPUT]


def layer_settings(target: Target, heads: int, kv_heads: int, head_dim: int, **others: object) -> dict[str, Any]:
    vocabulary, width = target.embedding.shape
    sizes = {"hidden_size": width, "intermediate_size": 24, "num_attention_heads": heads}
    return sizes | {"num_key_value_heads": kv_heads, "head_dim": head_dim, "vocab_size": vocabulary, **others}


def own_keys(name: str, target: Target, layout: str, **others: object) -> dict[str, object]:
    return {"version": 1, "layout": layout, "target": name, "target_blocks": len(target.streams) - 1, **others}


def make_heads(evo2: Target, llama: Target) -> dict[str, Head]:
    torch.manual_seed(1)
    evo2_mtp = own_keys("tiny-ecoli", evo2, "mtp")
    evo2_eagle3 = own_keys("tiny-ecoli", evo2, "eagle3", layers=[7, 2, 2])
    llama_mtp = own_keys("llama-dna", llama, "mtp")
    published = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "num_hidden_layers": 1}
    scaling = {"rope_type": "linear", "factor": 2.0}
    heads = {
        "evo2-mtp": Head(layer_settings(evo2, 1, 1, 16, rope_theta=500.0, replisome_head=evo2_mtp), [7]),
        "evo2-eagle3": Head(layer_settings(evo2, 2, 1, 8, draft_vocab_size=21, replisome_head=evo2_eagle3), [7, 2, 2]),
        "llama-mtp": Head(layer_settings(llama, 1, 1, 72, rms_norm_eps=0.01, replisome_head=llama_mtp), [3]),
        "llama-eagle3": Head(
            layer_settings(llama, 4, 2, 8, draft_vocab_size=40, rope_scaling=scaling, **published), [2, 1, 0], True
        ),
    }
    heads["evo2-eagle3"].fc.weight /= 128  # to the size of what the layer adds
    return heads


def write_head(head: Head, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(head.settings, indent=2) + "\n")
    if "replisome_head" in head.settings:
        save_file(head.stored(torch.bfloat16), folder / "model.safetensors")
    else:  # as EAGLE's authors publish theirs
        t2d = torch.isin(torch.arange(head.settings["vocab_size"]), head.ids)
        torch.save(head.stored(torch.float16) | {"t2d": t2d}, folder / "pytorch_model.bin")


def write_heads(fixtures: Path) -> None:
    model, _ = dna_model()
    stored = load_file(fixtures / "llama-dna/model.safetensors")
    assert all(torch.equal(stored[name], weight) for name, weight in fused_weights(model).items())
    sequences = json.loads((fixtures / "llama-dna/expected.json").read_text())["sequences"]
    evo2, llama = evo2_target(fixtures / "tiny-ecoli"), llama_along(model, sequences["short"]["token_ids"])
    expected: dict[str, torch.Tensor] = {}
    for name, head in make_heads(evo2, llama).items():
        write_head(head, fixtures / "heads" / name)
        if name.startswith("evo2"):
            target, starts = evo2, [0, 62, 126]
            length, output = evo2_output(head, evo2)
        else:
            target, starts = llama, [0, 7, 15]
            length, output = LLAMA_PROMPT, llama_output(head, model, sequences["long"]["token_ids"][: 1 + LLAMA_PROMPT])
        logits = torch.stack([head.logits(target, at, target.ids[at + 1 : at + 1 + PASSES]) for at in starts])
        kept = slice(None, None, 15 if head.mtp else 1)
        results = {"starts": starts, "ids": head.ids[kept], "logits": logits[:, :, kept]}
        results |= {"prompt_length": [length], "output": output}
        expected |= {f"{name}.{key}": torch.as_tensor(value).float().contiguous() for key, value in results.items()}
    save_file(expected, fixtures / "heads/expected.safetensors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path(__file__).parent.parent / "tests/fixtures")
    with torch.no_grad():
        write_heads(parser.parse_args().folder)


if __name__ == "__main__":
    main()
