"""A Llama layer under Hugging Face's names, which runs a chain of drafts from every position at once."""

import math
from dataclasses import dataclass

import torch
from torch import nn

EPS = 1e-6
ROPE_THETA = 1e6  # leaves some pairs nearly unturned at any distance


@dataclass(frozen=True)
class Shape:
    """Its fields are keys of config.json."""

    hidden_size: int
    intermediate_size: int
    num_attention_heads: int
    num_key_value_heads: int
    head_dim: int


def shape_for(width: int, mlp_size: int | None) -> Shape:
    head_dim = 64 if width < 2048 else 128
    heads = max(1, width // head_dim)
    group = next(size for size in (4, 3, 2, 1) if heads % size == 0)
    return Shape(width, mlp_size or 2 * width, heads, heads // group, head_dim)


def linear(inputs: int, outputs: int) -> nn.Linear:
    return nn.Linear(inputs, outputs, bias=False)


def rms_norm(width: int) -> nn.RMSNorm:
    return nn.RMSNorm(width, EPS)


def rotated(x: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    """x is [sequence, KV head, query of its group, row, head_dim], and positions is [sequence or 1, row]."""
    half = x.shape[-1] // 2
    angles = positions[:, None, None, :, None] * ROPE_THETA ** (-torch.arange(half, device=x.device) / half)
    cos, sin = angles.cos(), angles.sin()
    a, b = x[..., :half], x[..., half:]
    return torch.cat([a * cos - b * sin, b * cos + a * sin], dim=-1)


@dataclass(frozen=True)
class Past:
    """The entries that the target's own rows gave."""

    keys: torch.Tensor  # [sequence, KV head, 1, entry, head_dim], rotated
    values: torch.Tensor
    bias: torch.Tensor  # [sequence or 1, 1, 1, chain, entry], added to the scores; -inf hides an entry


class Attention(nn.Module):  # type: ignore[misc]
    def __init__(self, shape: Shape, inputs: int) -> None:
        super().__init__()
        self.shape = shape
        self.q_proj = linear(inputs, shape.num_attention_heads * shape.head_dim)
        self.k_proj = linear(inputs, shape.num_key_value_heads * shape.head_dim)
        self.v_proj = linear(inputs, shape.num_key_value_heads * shape.head_dim)
        self.o_proj = linear(shape.num_attention_heads * shape.head_dim, shape.hidden_size)

    def entries(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Keys, not yet rotated, and values."""
        return self._by_head(self.k_proj(x)), self._by_head(self.v_proj(x))

    def forward(
        self, x: torch.Tensor, positions: torch.Tensor, past: Past, chain: list[tuple[torch.Tensor, torch.Tensor]]
    ) -> torch.Tensor:
        """A row sees `past`, and its own row of each earlier pass's keys and values in `chain`."""
        queries = rotated(self._by_head(self.q_proj(x)), positions) / math.sqrt(self.shape.head_dim)
        scores = [queries @ past.keys.mT + past.bias, *((queries * keys).sum(-1, keepdim=True) for keys, _ in chain)]
        of_past, *of_chain = torch.cat(scores, dim=-1).softmax(-1).split([part.shape[-1] for part in scores], dim=-1)
        mixed = of_past @ past.values
        for weights, (_, values) in zip(of_chain, chain, strict=True):
            mixed = mixed + weights * values
        return self.o_proj(mixed.permute(0, 3, 1, 2, 4).flatten(2))

    def _by_head(self, x: torch.Tensor) -> torch.Tensor:
        return x.unflatten(-1, (self.shape.num_key_value_heads, -1, self.shape.head_dim)).permute(0, 2, 3, 1, 4)


class Mlp(nn.Module):  # type: ignore[misc]
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.gate_proj = linear(shape.hidden_size, shape.intermediate_size)
        self.up_proj = linear(shape.hidden_size, shape.intermediate_size)
        self.down_proj = linear(shape.intermediate_size, shape.hidden_size)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.down_proj(nn.functional.silu(self.gate_proj(x)) * self.up_proj(x))


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self, shape: Shape, attention_inputs: int) -> None:
        super().__init__()
        self.input_layernorm = rms_norm(shape.hidden_size)
        self.self_attn = Attention(shape, attention_inputs)
        self.post_attention_layernorm = rms_norm(shape.hidden_size)
        self.mlp = Mlp(shape)
        # It starts as the identity.
        nn.init.zeros_(self.self_attn.o_proj.weight)
        nn.init.zeros_(self.mlp.down_proj.weight)

    def forward(self, residual: torch.Tensor, attended: torch.Tensor) -> torch.Tensor:
        x = residual + attended
        return x + self.mlp(self.post_attention_layernorm(x))
