"""Train tests/fixtures/tiny-ecoli-draft, a smaller Evo 2 that drafts for the demo model, on that model's own samples.

Start `replisome serve` first. Needs the Python client, PyYAML and tools/distil/requirements.txt.
"""

import argparse
import random
from pathlib import Path

import torch
import yaml
from comparison import progress
from distil.layer import linear
from distil.target import Sample, Target
from distil.training import divergence, train
from torch import nn

ROOT = Path(__file__).resolve().parents[1]
BLOCKS, WIDTH, MLP, GROUPS, MODES = "SMLA", 64, 64, 16, 16
LAYER_LISTS = {"S": "hcs_layer_idxs", "M": "hcm_layer_idxs", "L": "hcl_layer_idxs", "A": "attn_layer_idxs"}
KEPT_IN_FP32 = ("log_poles", "residues", "inv_freq")
SEQUENCES, HELD_OUT, PROMPT, NEW_TOKENS = 512, 16, 8, 248


def norm() -> nn.Module:
    return nn.ParameterDict({"scale": torch.ones(WIDTH)})


def normed(x: torch.Tensor, weights: nn.Module) -> torch.Tensor:
    return weights.scale * x / (x.square().mean(-1, keepdim=True).sqrt() + 1e-6)


def new_block(kind: str) -> nn.Module:
    """Under the names of the released checkpoints."""
    mlp = nn.ModuleDict({"l1": linear(WIDTH, MLP), "l2": linear(WIDTH, MLP), "l3": linear(MLP, WIDTH)})
    block = nn.ModuleDict({"pre_norm": norm(), "post_norm": norm(), "mlp": mlp})
    if kind == "A":
        rotary = nn.Module()
        rotary.register_buffer("inv_freq", 10000 ** -torch.arange(0, 1, 2 / WIDTH))
        parts = {"rotary_emb": rotary, "Wqkv": linear(WIDTH, 3 * WIDTH), "out_proj": nn.Linear(WIDTH, WIDTH)}
        block["inner_mha_cls"] = nn.ModuleDict(parts)
        return block
    weights = {"short_filter_weight": torch.randn(3 * WIDTH, 1, 3) / 2}
    if kind == "S":
        weights["h"] = torch.randn(GROUPS, 1, 7) / 3
    elif kind == "M":
        weights["h"] = torch.randn(GROUPS, 1, 128) * torch.linspace(0.1, 0, 128)
    else:
        weights["log_poles"] = -torch.logspace(-2, 0, MODES)[:, None].repeat(WIDTH, 1, 1)
        weights["residues"] = torch.randn(WIDTH, MODES) / 50
    if kind != "S":
        weights["D"] = torch.ones(WIDTH)
    block["filter"] = nn.ParameterDict(weights)
    block["projections"], block["out_filter_dense"] = linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
    return block


def hyena(kind: str, block: nn.Module, x: torch.Tensor) -> torch.Tensor:
    weights, length = block.filter, x.shape[1]
    z = nn.functional.pad(block.projections(x).mT, (2, 0))
    z = nn.functional.conv1d(z, weights.short_filter_weight, groups=3 * WIDTH)
    gate, a, b = z.unflatten(1, (WIDTH, 3)).unbind(2)
    u = a * b
    if kind == "L":
        weights.log_poles.data.clamp_(-4, -0.01)  # every mode dies away within about the trained length
        decay = (weights.log_poles * torch.arange(length)).clamp(min=-30).exp()
        taps = (weights.residues[..., None] * decay).sum(1)
    else:
        taps = weights.h[:, 0].repeat_interleave(WIDTH // GROUPS, 0)
    spectrum = torch.fft.rfft(u, 2 * length) * torch.fft.rfft(taps.flip(1) if kind == "S" else taps, 2 * length)
    y = torch.fft.irfft(spectrum)[..., :length]
    return block.out_filter_dense((gate * (y if kind == "S" else y + weights.D[:, None] * u)).mT)


def attention(weights: nn.Module, x: torch.Tensor) -> torch.Tensor:
    q, k, v = weights.Wqkv(x)[:, None].chunk(3, -1)  # one head
    angles = torch.arange(x.shape[1])[:, None] * weights.rotary_emb.inv_freq.repeat(2)
    q, k = (
        t * angles.cos() + torch.cat([-t[..., WIDTH // 2 :], t[..., : WIDTH // 2]], -1) * angles.sin() for t in (q, k)
    )
    return weights.out_proj(nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)[:, 0])


def logits_of(model: nn.Module, tokens: torch.Tensor) -> torch.Tensor:
    x = model.embedding_layer(tokens)
    for index, (kind, block) in enumerate(zip(BLOCKS, model.blocks, strict=True)):
        n = normed(x, block.pre_norm)
        x = x + (attention(block.inner_mha_cls, n) if kind == "A" else hyena(kind, block, n))
        n = normed(x, block.post_norm)
        gate = nn.functional.gelu(block.mlp.l1(n)) if index == 0 else block.mlp.l1(n)
        x = x + block.mlp.l3(gate * block.mlp.l2(n))
    return normed(x, model.norm) @ model.embedding_layer.weight.T


def save(model: nn.Module, folder: Path) -> None:
    config = yaml.safe_load((ROOT / "models/demo/config.yml").read_text())
    config.update(model_name="tiny-ecoli-draft", hidden_size=WIDTH, num_filters=WIDTH, num_layers=len(BLOCKS))
    config.update(hcs_filter_groups=GROUPS, hcm_filter_groups=GROUPS, hcl_filter_groups=WIDTH)
    config.update({key: [BLOCKS.index(kind)] for kind, key in LAYER_LISTS.items()})
    config.update(num_attention_heads=1, inner_mlp_size=MLP)
    tensors = {name: t if name.endswith(KEPT_IN_FP32) else t.bfloat16() for name, t in model.state_dict().items()}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.yml").write_text(yaml.safe_dump(config, sort_keys=False, default_flow_style=None))
    torch.save(tensors, folder / "model.pt")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--connect", default="127.0.0.1:7410", metavar="HOST:PORT")
    parser.add_argument("--output", type=Path, default=ROOT / "tests/fixtures/tiny-ecoli-draft", metavar="FOLDER")
    arguments = parser.parse_args()
    random.seed(0)
    torch.manual_seed(0)

    target = Target(arguments.connect, None)
    prompts = ["".join(random.choices("ACGT", k=PROMPT)) for _ in range(HELD_OUT + SEQUENCES)]
    with target.client:
        samples = list(target.write(prompts, NEW_TOKENS, seed=0))
        outputs = zip(samples, target.read(samples, [target.logits]), strict=True)
        wanted = {sample.text: rows[target.logits].log_softmax(-1) for sample, rows in outputs}

    blocks = nn.ModuleList(map(new_block, BLOCKS))
    model = nn.ModuleDict({"embedding_layer": nn.Embedding(target.vocabulary, WIDTH), "blocks": blocks, "norm": norm()})
    nn.init.normal_(model.embedding_layer.weight, std=0.1)

    def loss_of(chosen: list[Sample]) -> torch.Tensor:
        logits = logits_of(model, torch.tensor([list(sample.text.encode()) for sample in chosen]))
        return divergence(logits, torch.stack([wanted[sample.text] for sample in chosen])).mean()

    for line in train(model, loss_of, samples[HELD_OUT:], epochs=6, batch=4, learning_rate=0.01):
        progress(line)
    progress(f"held out: KL {loss_of(samples[:HELD_OUT]).item():.4f}")
    save(model, arguments.output)


if __name__ == "__main__":
    main()
