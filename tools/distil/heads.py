"""The two layouts. A head's parameters have the names under which they are saved."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import torch
from torch import nn

from .layer import Layer, Past, Shape, linear, rms_norm, rotated
from .rows import Batch

_DISTANT_ENTRIES = 64


def ahead(rows: torch.Tensor, first: int, count: int) -> torch.Tensor:
    """`count` positions from `first`. The last position stands in for any beyond it."""
    return rows[:, torch.arange(first, first + count, device=rows.device).clamp(max=rows.shape[1] - 1)]


def _past(keys: torch.Tensor, values: torch.Tensor, first: int, lengths: torch.Tensor, context: int) -> Past:
    """With a `context`, half of the sequences seem to have begun up to that many tokens earlier.

    Attention that only ever met short sequences drowns in a long one's keys. So a few of a neighbour's entries go at
    random distances, each weighted as its share of that past. The first entry, a sink, moves to that past's start.
    """
    sequences, entries, device = len(keys), keys.shape[3], keys.device
    positions = torch.arange(entries, device=device)[None]
    bias = torch.full((entries - first, entries), -math.inf, device=device).triu(first + 1)[None, None, None]
    if not context:
        return Past(rotated(keys, positions), values, bias)
    distance = context ** torch.rand(sequences, 1, device=device).sqrt() * (
        torch.rand(sequences, 1, device=device) < 0.5
    )
    chosen = 1 + (torch.rand(_DISTANT_ENTRIES, device=device) * (lengths.min() - 2)).long()
    distant = -distance * torch.rand(sequences, _DISTANT_ENTRIES, device=device)
    positions = torch.cat([distant, -distance, positions[:, 1:].expand(sequences, -1)], dim=1)
    keys, values = (torch.cat([x[:, :, :, chosen].roll(1, 0), x], dim=3) for x in (keys, values))
    share = (distance / _DISTANT_ENTRIES).log()[:, None, None, None].expand(-1, 1, 1, entries - first, _DISTANT_ENTRIES)
    return Past(rotated(keys, positions), values, torch.cat([share, bias.expand(sequences, -1, -1, -1, -1)], dim=-1))


class Head(nn.Module, ABC):  # type: ignore[misc]
    def __init__(self, shape: Shape, ids: torch.Tensor, final_scale: torch.Tensor) -> None:
        """It drafts the target's `ids`. `final_scale` is the weight of the target's final norm."""
        super().__init__()
        self.shape = shape
        self.register_buffer("ids", ids, persistent=False)
        self.norm = rms_norm(shape.hidden_size)
        self.norm.weight.data.copy_(final_scale)

    def forward(self, batch: Batch, first: int, passes: int, context: int = 0) -> Iterator[torch.Tensor]:
        """Each pass's logits, [sequence, chain, index in ids], of a chain from each position from `first` on.

        Pass k of the chain from p takes the true token at p + k + 1, and should match the target's logits there.
        """
        layer = self._decoder()
        residual, x = self._join(batch.embedded[:, 1:], self._hidden(batch.taps[:, :-1]))
        past = _past(*layer.self_attn.entries(x), first, batch.lengths, context)
        residual, x = residual[:, first:], x[:, first:]
        chains = x.shape[1]
        chain: list[tuple[torch.Tensor, torch.Tensor]] = []
        positions = torch.arange(first, first + chains, device=x.device)[None]
        for done in range(1, passes + 1):
            hidden = layer(residual, layer.self_attn(x, positions, past, chain))
            yield self._logits(self.norm(hidden))
            if done < passes:
                positions = positions + 1
                residual, x = self._join(ahead(batch.embedded, first + done + 1, chains), hidden)
                keys, values = layer.self_attn.entries(x)
                chain.append((rotated(keys, positions), values))

    def finish(self) -> dict[str, torch.Tensor]:
        """Rounds the head to what is saved, and gives that."""
        tensors = {name: tensor.bfloat16() for name, tensor in self.state_dict().items()}
        self.load_state_dict(tensors)
        return tensors

    @abstractmethod
    def _decoder(self) -> Layer: ...

    @abstractmethod
    def _hidden(self, taps: torch.Tensor) -> torch.Tensor: ...

    @abstractmethod
    def _join(self, embedded: torch.Tensor, hidden: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The layer's residual, and its attention's input."""

    @abstractmethod
    def _logits(self, normed: torch.Tensor) -> torch.Tensor: ...


class Mtp(Head):
    def __init__(self, shape: Shape, output_matrix: torch.Tensor, final_scale: torch.Tensor) -> None:
        super().__init__(shape, torch.arange(len(output_matrix)), final_scale)
        width = shape.hidden_size
        self.register_buffer("output_matrix", output_matrix, persistent=False)
        self.enorm, self.hnorm = rms_norm(width), rms_norm(width)
        self.eh_proj = linear(2 * width, width)
        self.eh_proj.weight.data[:, width:] = torch.eye(width)
        self.layer = Layer(shape, width)

    def _decoder(self) -> Layer:
        return self.layer

    def _hidden(self, taps: torch.Tensor) -> torch.Tensor:
        return taps

    def _join(self, embedded: torch.Tensor, hidden: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        residual = self.eh_proj(torch.cat([self.enorm(embedded), self.hnorm(hidden)], dim=-1))
        return residual, self.layer.input_layernorm(residual)

    def _logits(self, normed: torch.Tensor) -> torch.Tensor:
        return normed @ self.output_matrix.T


class Eagle3(Head):
    def __init__(
        self,
        shape: Shape,
        output_matrix: torch.Tensor,
        final_scale: torch.Tensor,
        ids: torch.Tensor,
        tap_sizes: torch.Tensor,
    ) -> None:
        """`tap_sizes` is the usual size of each input of fc. They differ by many orders of magnitude."""
        super().__init__(shape, ids, final_scale)
        width = shape.hidden_size
        self.register_buffer("tap_sizes", tap_sizes, persistent=False)
        self.fc = linear(3 * width, width)
        self.midlayer = Layer(shape, 2 * width)
        self.midlayer.hidden_norm = rms_norm(width)
        self.lm_head = linear(width, len(ids))
        self.lm_head.weight.data.copy_(output_matrix[ids])

    def finish(self) -> dict[str, torch.Tensor]:
        self.fc.weight.data /= self.tap_sizes
        self.tap_sizes.fill_(1)
        return super().finish() | {"d2t": self.ids - torch.arange(len(self.ids), device=self.ids.device)}

    def _decoder(self) -> Layer:
        return self.midlayer

    def _hidden(self, taps: torch.Tensor) -> torch.Tensor:
        return self.fc(taps / self.tap_sizes)

    def _join(self, embedded: torch.Tensor, hidden: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return hidden, torch.cat([self.midlayer.input_layernorm(embedded), self.midlayer.hidden_norm(hidden)], dim=-1)

    def _logits(self, normed: torch.Tensor) -> torch.Tensor:
        return self.lm_head(normed)
